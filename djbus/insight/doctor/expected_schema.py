"""What each table should have, in the terms of PostgreSQL's catalogue."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.apps import apps
from django.db import models, router
from django.db.backends.base.base import BaseDatabaseWrapper

from djbus import private_apis

# The models omit these indexes, which only PostgreSQL has. Migrations make them with SQL.
_OF_POSTGRESQL = {
    "djbus_job": {"djbus_job_labels": (["labels"], "labels IS NOT NULL")},
    "djbus_finishedjob": {
        "djbus_finished_labels": (["labels"], "labels IS NOT NULL"),
        "djbus_finished_search": (["task", "queue", "enqueued_at"], "true"),
    },
}


class Column(NamedTuple):
    type: str
    is_required: bool
    sorts_as_c: bool

    def __str__(self) -> str:
        return self.type + ' COLLATE "C"' * self.sorts_as_c + " NOT NULL" * self.is_required


class Key(NamedTuple):
    """An index. Its name is None where Django chooses one, and then any name will do."""

    name: str | None
    columns: list[str]
    is_unique: bool
    condition: str = "true"


class Table(NamedTuple):
    name: str
    columns: dict[str, Column]
    keys: list[Key]
    checks: dict[str, str]
    # The columns that the database fills in.
    defaults: set[str]


def tables(connection: BaseDatabaseWrapper) -> Iterator[Table]:
    for model in apps.get_app_config("djbus").get_models():
        if router.allow_migrate_model(connection.alias, model):
            yield _table(model, connection)


def _table(model: Any, connection: BaseDatabaseWrapper) -> Table:
    meta, editor = model._meta, connection.schema_editor(collect_sql=True)
    columns = {}
    keys = [Key(None, [field.column for field in meta.pk_fields], is_unique=True)]
    for field in meta.concrete_fields:
        kind = field.db_parameters(connection)
        spelt = kind["type"].lower().replace(", ", ",")
        columns[field.column] = Column(spelt, not field.null, kind.get("collation") == "C")
        if (field.db_index or field.unique) and not field.primary_key:
            keys.append(Key(None, [field.column], field.unique))
    checks = {}
    for one in (*meta.indexes, *meta.constraints):
        if isinstance(one, models.CheckConstraint):
            checks[one.name] = private_apis.condition_sql(one, model, editor) or "true"
        else:
            names = [meta.get_field(name.removeprefix("-")).column for name in one.fields]
            condition = private_apis.condition_sql(one, model, editor) or "true"
            keys.append(Key(one.name, names, isinstance(one, models.UniqueConstraint), condition))
    for name, (names, condition) in _OF_POSTGRESQL.get(meta.db_table, {}).items():
        keys.append(Key(name, names, is_unique=False, condition=condition))
    defaults = {field.column for field in meta.concrete_fields if field.db_returning}
    return Table(meta.db_table, columns, keys, checks, defaults)
