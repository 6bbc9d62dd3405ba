"""The steps of migrations that run while the previous release's workers use the tables."""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import cycle
from typing import Any

from django.contrib.postgres import operations as postgres
from django.db import OperationalError, migrations, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg import errors

from djbus.db import routines
from djbus.store.schema import routine_sets
from djbus.store.schema.first_release import enqueues_lock_first

logger = logging.getLogger("djbus")

_IS_VALID = "SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(%s)"
_HAS_COLUMN = "SELECT 1 FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attname = %s"
# Seconds to wait for a table's lock, try by try. Autovacuum gives way only after a whole second.
_LOCK_WAITS = (0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 1.2)
_REST = 0.4

_Work = Callable[[BaseDatabaseWrapper], None]


class Step(migrations.RunPython):
    """An operation that is given the connection, on each database that has djbus's jobs."""

    def __init__(self, description: str, forward: _Work, backward: _Work) -> None:
        super().__init__(
            lambda apps, editor: forward(editor.connection),
            lambda apps, editor: backward(editor.connection),
            hints={"model_name": "job"},
        )
        self._description = description

    def describe(self) -> str:
        return self._description


def on_postgresql(*statements: str) -> _Work:
    """SQL that other databases skip. `{schema}` stands for the schema of djbus's tables."""

    def execute(connection: BaseDatabaseWrapper) -> None:
        if schema := routine_sets.schema_of(connection):
            with connection.cursor() as cursor:
                for statement in statements:
                    cursor.execute(statement.replace("{schema}", schema))

    return execute


def add_expression_index(name: str, definition: str) -> Step:
    """An index that only PostgreSQL can have, built as `AddIndexConcurrently` builds one."""
    drop = on_postgresql(f"DROP INDEX CONCURRENTLY IF EXISTS {{schema}}.{name}")
    create = on_postgresql(f"CREATE INDEX CONCURRENTLY {name} ON {{schema}}.{definition.strip()}")

    def build(connection: BaseDatabaseWrapper) -> None:
        if routine_sets.schema_of(connection):
            with connection.cursor() as cursor:
                cursor.execute(_IS_VALID, [name])
                is_built = cursor.fetchone() == (True,)
            if not is_built:
                drop(connection)
                create(connection)

    return Step(f"Concurrently create index {name}", build, drop)


class RoutinesMigration(migrations.Migration):
    """Installs this code's routines. It is djbus's last migration, and is due after each edit.

    Django counts a migration as applied only if all that it `replaces` is on record. This one
    replaces a name that holds the set's digest, so `migrate --check` notices any edit.
    """

    operations = [Step("Install the SQL routines", routine_sets.install, routine_sets.uninstall)]

    def __init__(self, name: str, app_label: str) -> None:
        super().__init__(name, app_label)
        self.replaces = [(app_label, routine_sets.record_name(routines.digest()))]


class AddColumn(migrations.AddField):
    """`AddField` for a table that workers are using, in a migration with `atomic = False`.

    While ALTER TABLE waits for an open transaction, every claim and enqueue waits behind it. So
    this waits only briefly, and tries again. It can be run again after an interruption.
    """

    def database_forwards(self, app_label: str, editor: Any, before: Any, after: Any) -> None:
        connection = editor.connection
        add = partial(super().database_forwards, app_label, editor, before, after)
        if editor.collect_sql or not routine_sets.schema_of(connection):
            add()
            return
        table = after.apps.get_model(app_label, self.model_name)._meta.db_table
        with enqueues_lock_first(connection) if table == "djbus_job" else nullcontext():
            for tries, wait in enumerate(cycle(_LOCK_WAITS)):
                if self._try(connection, table, add, wait):
                    return
                if tries == len(_LOCK_WAITS):
                    logger.warning("Waiting for the open transactions that use %s to end.", table)
                time.sleep(_REST)

    def _try(
        self, connection: BaseDatabaseWrapper, table: str, add: Callable[[], None], wait: float
    ) -> bool:
        try:
            with transaction.atomic(connection.alias), connection.cursor() as cursor:
                cursor.execute(f"SET LOCAL lock_timeout = '{wait}s'")
                cursor.execute(_HAS_COLUMN, [table, self.name])
                if not cursor.fetchone():
                    add()
        except OperationalError as error:
            if isinstance(error.__cause__, errors.LockNotAvailable | errors.DeadlockDetected):
                return False
            raise
        return True


class AddIndexConcurrently(postgres.AddIndexConcurrently):
    """Django's operation, made to run again after an interruption, and on other databases too."""

    def database_forwards(self, app_label: str, editor: Any, before: Any, after: Any) -> None:
        if editor.connection.vendor != "postgresql":
            migrations.AddIndex.database_forwards(self, app_label, editor, before, after)
            return
        found = None
        if not editor.collect_sql:
            with editor.connection.cursor() as cursor:
                cursor.execute(_IS_VALID, [editor.quote_name(self.index.name)])
                found = cursor.fetchone()
        if found == (False,):
            super().database_backwards(app_label, editor, after, before)
        if found != (True,):
            super().database_forwards(app_label, editor, before, after)

    def database_backwards(self, app_label: str, editor: Any, before: Any, after: Any) -> None:
        if editor.connection.vendor != "postgresql":
            migrations.AddIndex.database_backwards(self, app_label, editor, before, after)
        else:
            super().database_backwards(app_label, editor, before, after)
