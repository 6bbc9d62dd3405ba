"""The calling thread's Django connection, and with it the caller's transaction."""

from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from functools import partial
from typing import Any, NoReturn

import psycopg
from django.db import ProgrammingError, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg import errors, generators
from psycopg.pq import Escaping, ExecStatus, TransactionStatus

from djbus import conf, private_apis
from djbus.db import Call, Rows, routines, time_travel
from djbus.db.sent_ahead import SentAhead
from djbus.exceptions import NotConfigured, NotMigrated

_UNDEFINED = ("42883", "42P01", "3F000")
# A schema that has this code's routines, and whether `search_path` leads to its tables.
_FIND_SCHEMA = """
    SELECT p.pronamespace::regnamespace::text, pg_catalog.pg_table_is_visible(c.oid)
    FROM pg_catalog.pg_proc p
    JOIN pg_catalog.pg_class c ON c.relnamespace = p.pronamespace AND c.relname = 'djbus_job'
    WHERE p.proname = %s ORDER BY 2 DESC LIMIT 1
"""
_schemas: dict[tuple[str, str], str] = {}


class Caller:
    def __init__(self) -> None:
        self.connection: BaseDatabaseWrapper = connections[conf.current().database]
        self.alias = self.connection.alias
        self._key = (self.alias, self.connection.settings_dict["NAME"])
        if time_travel.is_on():
            time_travel.follow()

    @property
    def in_transaction(self) -> bool:
        return self.connection.in_atomic_block or not self.connection.get_autocommit()

    @property
    def has_commit_hook(self) -> bool:
        return private_apis.can_hook_commit(self.connection)

    def once_on_commit(self, hook: "partial[None]") -> None:
        """Add the hook unless it is among the last few. No rollback can drop that one alone."""
        latest = private_apis.commit_hooks(self.connection)[-4:]
        listed = (getattr(earlier, "func", None) for _, earlier, _ in latest)
        if hook.func not in listed:
            self.connection.on_commit(hook)

    @property
    def can_call_procedure(self) -> bool:
        """Not in a transaction begun by raw SQL, nor through a wrapper that may add statements."""
        raw = self.connection.connection
        if (
            raw is None
            or self.connection.execute_wrappers
            or self.connection.vendor != "postgresql"
        ):
            return False
        return not self.in_transaction and raw.pgconn.transaction_status == TransactionStatus.IDLE

    @property
    def migrate_command(self) -> str:
        return "manage.py migrate" + (
            "" if self.alias == "default" else f" --database {self.alias}"
        )

    def schema(self) -> str:
        """Where djbus's tables are, quoted. Found once, so `search_path` may change later."""
        if self._key not in _schemas:
            _schemas[self._key] = self._find_schema()
        return _schemas[self._key]

    def adopt_schema(self, schema: str) -> None:
        _schemas[self._key] = schema

    def run(self, *calls: Call) -> list[Rows]:
        schema = self.schema()
        together = transaction.atomic(self.alias, savepoint=False) if calls[1:] else nullcontext()
        results = []
        try:
            with together, self.connection.cursor() as cursor:
                for call in calls:
                    cursor.execute(call.sql(schema), call.arguments)  # type: ignore[arg-type]
                    results.append(cursor.fetchall())
        except ProgrammingError as error:
            self._explain(error)
        return results

    @property
    def can_send_ahead(self) -> bool:
        """A statement that is sent ahead passes no cursor, so nothing may be watching those."""
        connection = self.connection
        return not (private_apis.watches_queries(connection) or connection.execute_wrappers)

    def send_ahead(self, call: Call) -> Callable[[], Rows]:
        """Start the call within a transaction, and give the function that waits for its rows."""
        connection, raw = self.connection, self.connection.connection
        # An engine with a pool of its own lends a proxy, and a pipeline keeps its own order.
        if not isinstance(raw, psycopg.Connection) or raw.pgconn.pipeline_status:
            return self.run(call)[0].copy
        marks = ", ".join(f"${number}" for number in range(1, len(call.arguments) + 1))
        statement = f"SELECT * FROM {self.schema()}.{routines.name(call.routine)}({marks})"
        connection.validate_no_broken_transaction()
        with connection.wrap_database_errors:
            private_apis.begin_if_due(raw)
            sent = SentAhead(raw, statement, call.arguments)

        def rows() -> Rows:
            try:
                with connection.wrap_database_errors:
                    return sent.rows()
            except ProgrammingError as error:
                self._explain(error)

        return rows

    def call_procedure(self, routine: str, arguments: Sequence[str | int | None]) -> list[Any]:
        """Give its OUT parameters, each None or something that `int` or `float` can read."""
        return self._call("CALL", routine, arguments)

    def call_function(self, routine: str, arguments: Sequence[str | int | None]) -> str | None:
        """Give the text that it returns, more quickly than `run` does."""
        [text] = self._call("SELECT", routine, arguments)
        return text.decode() if isinstance(text, bytes) else text

    def _call(self, verb: str, routine: str, arguments: Sequence[str | int | None]) -> list[Any]:
        name, connection = f"{verb} {self.schema()}.{routines.name(routine)}", self.connection
        try:
            if private_apis.watches_queries(connection):
                marks = ", ".join(["%s"] * len(arguments))
                with connection.cursor() as cursor:
                    cursor.execute(f"{name.replace('%', '%%')}({marks})", arguments)
                    return list(cursor.fetchone())
            connection.close_if_health_check_failed()
            connection.ensure_connection()
            with connection.wrap_database_errors:
                return _call_without_cursor(connection.connection, name, arguments)
        except ProgrammingError as error:
            self._explain(error)

    def _explain(self, error: ProgrammingError) -> NoReturn:
        if getattr(error.__cause__, "sqlstate", None) not in _UNDEFINED:
            raise error
        _schemas.pop(self._key, None)
        raise self._not_migrated() from error

    def _find_schema(self) -> str:
        if self.connection.vendor != "postgresql":
            raise NotConfigured(needs_postgresql(self.connection))
        schema, is_on_path = _installation(self.connection)
        if schema and not is_on_path:
            # The caller may have switched to a tenant's schema. A new connection has the project's
            # own path, and any schema outside that belongs to some other project.
            with closing(self.connection.copy()) as fresh:
                schema, is_on_path = _installation(fresh)
        if not is_on_path:
            raise self._not_migrated()
        return schema

    def _not_migrated(self) -> NotConfigured:
        return NotMigrated(
            f"djbus's tables or routines are missing or out of date in the database "
            f"{self.alias!r}. Run `{self.migrate_command}`."
        )


def _installation(connection: BaseDatabaseWrapper) -> tuple[str, bool]:
    with connection.cursor() as cursor:
        cursor.execute(_FIND_SCHEMA, [routines.name(routines.LANDMARK)])
        schema, is_on_path = cursor.fetchone() or ("", False)
    return schema, is_on_path


def _call_without_cursor(
    raw: psycopg.Connection[Any], name: str, arguments: Sequence[str | int | None]
) -> list[Any]:
    """A cursor would cost as much as the call itself."""
    quote = Escaping(raw.pgconn).escape_literal
    literals = [
        b"NULL" if one is None else quote(one.encode()) if isinstance(one, str) else b"%d" % one
        for one in arguments
    ]
    with raw.lock:
        private_apis.call_transaction_hook(raw)
        raw.pgconn.send_query(b"%b(%b)" % (name.encode(), b",".join(literals)))
        result = raw.wait(generators.execute(raw.pgconn))[0]
    if result.status != ExecStatus.TUPLES_OK:
        raise errors.error_from_result(result)
    return [result.get_value(0, column) for column in range(result.nfields)]


def needs_postgresql(connection: BaseDatabaseWrapper) -> str:
    return (
        f"djbus needs PostgreSQL, but the database {connection.alias!r} is "
        f"{connection.display_name}. Change its ENGINE to django.db.backends.postgresql, "
        'or name a PostgreSQL alias in DJBUS["DATABASE"].'
    )
