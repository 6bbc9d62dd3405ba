"""djbus's own connections: outside Django's pool, fit for a pooler, and with no endless wait.

They are driven through libpq itself. psycopg's cursors have no timeout for a server that has gone
silent, and cost as much as the database does for a small claim.
"""

import math
import time
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import psycopg
from django.db import connections
from django.db.backends.postgresql.base import DatabaseWrapper
from psycopg import errors
from psycopg.adapt import Transformer
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn

from djbus import conf
from djbus.db import Call, Rows, prepared
from djbus.db.libpq import is_busy, read

_DJANGOS_OWN = DatabaseWrapper.get_new_connection
_OF_SESSION_STATE = (errors.InsufficientPrivilege, errors.ReadOnlySqlTransaction)


class Session:
    """Connects when first used, and again after any error.

    With `prepares` it has the server keep its calls, unless there is a pooler between them.
    """

    def __init__(
        self, role: str, schema: str, alias: str | None = None, *, prepares: bool = False
    ) -> None:
        self._role = role
        self._schema = schema
        self._alias = alias or conf.current().database
        self._patience = conf.current().lease / 2
        self._connection: psycopg.Connection[Any] | None = None
        self._preamble: list[str] = []
        self._prepares = prepares
        self._prepared: prepared.PreparedCalls | None = None
        # Called once, as the next message has left and before its answer is awaited.
        self.once_sent: Callable[[], None] | None = None

    def run(self, *calls: Call) -> list[Rows]:
        """One round trip: the statements of a single message share a transaction."""
        self._connect()
        if (known := self._prepared) is None:
            return self.execute(*self._message(calls))
        try:
            return self.execute(*self._message(calls, known.sql))
        except prepared.LOST:
            # The message has failed whole, so it can go again.
            self._prepares = False
            return self.run(*calls)

    def rehearse(self, *calls: Call) -> None:
        """Raise what `run` would, but change nothing. The server's error keeps the connection."""
        statements, arguments = self._message(calls)
        statements = f"BEGIN; {statements}; SET CONSTRAINTS ALL IMMEDIATE"
        try:
            self._exchange(statements, arguments, None)
        except BaseException as error:
            if not getattr(error, "sqlstate", None):
                self.close()
            raise
        finally:
            if self._connection is not None:
                self._follow_error(self._connection.pgconn, "ROLLBACK")

    def _follow_error(self, libpq: PGconn, statement: str) -> None:
        try:
            while is_busy(libpq):
                self._await(libpq)
            libpq.get_result()
            self._exchange(statement, (), None)
        except psycopg.Error:
            self.close()

    def _message(
        self, calls: Sequence[Call], sql: Callable[[Call], str] | None = None
    ) -> tuple[str, list[object]]:
        statements = [sql(call) if sql else call.sql(self._schema) for call in calls]
        self._connect()
        arguments = [argument for call in calls for argument in call.arguments]
        return "; ".join(self._preamble + statements), arguments

    def execute(self, statements: str, arguments: Sequence[object] = ()) -> list[Rows]:
        """Send one message, with each `%s` replaced by a literal, and give each query's rows."""
        once_sent, self.once_sent = self.once_sent, None
        try:
            return self._exchange(statements, arguments, once_sent)
        except BaseException as error:
            if isinstance(error, _OF_SESSION_STATE) and self._connection is not None:
                # A pooler would lend the same server session again, with the role or setting that
                # a job left there. It discards one whose client goes during a transaction.
                self._follow_error(self._connection.pgconn, "BEGIN")
            # Whatever the error: a session that began on a read-only server stays read-only.
            self.close()
            raise

    def notifications(self, timeout: float) -> list[str]:
        """The payloads that have arrived, waiting up to `timeout` for the first."""
        libpq, deadline = self._connect(), time.monotonic() + timeout
        while True:
            payloads = [one.extra.decode() for one in iter(libpq.notifies, None)]
            if payloads or not read(libpq, max(deadline - time.monotonic(), 0)):
                return payloads

    def is_pooled(self) -> bool:
        """A pooler makes up the process id that it greets with."""
        return self.execute("SELECT pg_backend_pid()") != [[(self._connect().backend_pid,)]]

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def _connect(self) -> PGconn:
        if self._connection is None:
            wrapper = connections[self._alias]
            self._connection = self._open(wrapper)
            # Django's adapters would stamp its time zone on instants instead of converting them.
            plain = SimpleNamespace(adapters=psycopg.adapters, connection=self._connection)
            self._transformer = Transformer(plain)
            # Otherwise a session that was given up on would wait on for its lock, and they pile up.
            self._preamble = [f"SET LOCAL statement_timeout = {math.ceil(self._patience * 900)}"]
            # A pooler may lend a server session with the isolation or role of a running job.
            is_pooled = self.is_pooled()
            may_prepare = self._prepares and not is_pooled
            self._prepared = prepared.PreparedCalls(self._schema) if may_prepare else None
            if is_pooled or self.execute("SHOW transaction_isolation") != [[("read committed",)]]:
                self._preamble.append("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            if role := wrapper.settings_dict["OPTIONS"].get("assume_role"):
                quoted = role.replace('"', '""').replace("%", "%%")
                self._preamble.append(f'SET LOCAL ROLE "{quoted}"')
            # A custom engine may have chosen the role as it connected.
            elif is_pooled and type(wrapper).get_new_connection is _DJANGOS_OWN:
                self._preamble.append("SET LOCAL role TO DEFAULT")
        return self._connection.pgconn

    def _open(self, wrapper: Any) -> psycopg.Connection[Any]:
        """Connect through the project's engine, which may supply a token as it connects."""
        options = {
            "connect_timeout": max(2, math.ceil(self._patience)),
            "application_name": f"djbus {self._role}",
            **wrapper.settings_dict["OPTIONS"],
        }
        options.pop("pool", None)
        engine = type(wrapper)({**wrapper.settings_dict, "OPTIONS": options}, wrapper.alias)
        connection = engine.get_new_connection(engine.get_connection_params())
        if not isinstance(connection, psycopg.Connection):
            # An engine with a pool of its own lends a proxy, which a session must not keep.
            connection.close()
            connection = psycopg.connect(**engine.get_connection_params())
        # The engine may have run statements of its own, and so begun a transaction.
        connection.commit()
        connection.autocommit = True
        return connection

    def _exchange(
        self, statements: str, arguments: Sequence[object], once_sent: Callable[[], None] | None
    ) -> list[Rows]:
        libpq = self._connect()
        literal = self._transformer.as_literal
        literals = [b"NULL" if one is None else literal(one) for one in arguments]
        libpq.send_query(statements.encode() % tuple(literals))
        while libpq.flush():
            self._await(libpq, to_write=True)
        if once_sent:
            once_sent()
        results: list[Rows] = []
        while True:
            while is_busy(libpq):
                self._await(libpq)
            if (result := libpq.get_result()) is None:
                return results
            if result.status == ExecStatus.TUPLES_OK:
                self._transformer.set_pgresult(result)
                results.append(self._transformer.load_rows(0, result.ntuples, tuple))
            elif result.status != ExecStatus.COMMAND_OK:
                raise errors.error_from_result(result)

    def _await(self, libpq: PGconn, *, to_write: bool = False) -> None:
        patience = self._patience
        # A second look, because the time may have run out while this host was suspended.
        for seconds in (patience, patience / 10):
            if read(libpq, seconds, or_write=to_write):
                return
        raise psycopg.OperationalError(f"no answer for {patience:g} s")
