"""djbus's own connections: outside Django's pool, with no session state and no endless wait."""

import math
import time
from collections.abc import Generator
from typing import Any

import psycopg
from django.db import connections
from psycopg import sql

from djbus import conf
from djbus.db import Call, Rows


class _Connection(psycopg.Connection[tuple[Any, ...]]):
    """A connection that gives up on a silent server. psycopg has no timeout for a query."""

    patience = math.inf

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._bounded(gen), *args, **kwargs)

    def _bounded(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                # Silence counts up to the start of a wait that came back empty. The time after
                # it may be this process's own: a task held the GIL, or the host was suspended.
                asked = time.monotonic()
                ready = yield wanted
                if ready:
                    heard = time.monotonic()
                elif asked - heard > self.patience:
                    raise psycopg.OperationalError(f"no answer for {self.patience:g} s")
                wanted = steps.send(ready)
        except StopIteration as done:
            return done.value


class Session:
    """Connects when first used, and again after any error."""

    def __init__(self, role: str, schema: str, alias: str | None = None) -> None:
        self._role = role
        self._schema = schema
        self._alias = alias or conf.current().database
        self._patience = conf.current().lease / 2
        self._connection: _Connection | None = None
        self._preamble: list[str] = []

    def run(self, *calls: Call) -> list[Rows]:
        """One round trip: the statements of a single message share a transaction."""
        statements = [call.sql(self._schema) for call in calls]
        arguments = [argument for call in calls for argument in call.arguments]
        self._connect()
        results = self.execute("; ".join(self._preamble + statements), arguments)
        return results[-len(calls) :]

    def execute(self, statements: str, arguments: list[object] | None = None) -> list[Rows]:
        try:
            with psycopg.ClientCursor(self._connect()) as cursor:
                cursor.execute(statements.encode(), arguments)
                results = []
                while True:
                    if cursor.rownumber is not None:
                        results.append(cursor.fetchall())
                    if not cursor.nextset():
                        return results
        except BaseException:
            # Whatever the error: a session that began on a read-only server stays read-only.
            self.close()
            raise

    def notifications(self, timeout: float) -> list[str]:
        """The payloads that have arrived, waiting up to `timeout` for the first."""
        connection = self._connect()
        connection.patience = math.inf
        try:
            return [note.payload for note in connection.notifies(timeout=timeout, stop_after=1)]
        finally:
            connection.patience = self._patience

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def _connect(self) -> _Connection:
        if self._connection is None:
            wrapper = connections[self._alias]
            parameters = wrapper.get_connection_params()
            # Django's adapters would stamp its time zone on instants instead of converting them.
            parameters.pop("context", None)
            parameters.pop("cursor_factory", None)
            parameters.setdefault("connect_timeout", max(2, math.ceil(self._patience)))
            parameters.setdefault("application_name", f"djbus {self._role}")
            self._connection = _Connection.connect(**parameters, autocommit=True)
            self._connection.patience = self._patience
            self._preamble = ["SET TRANSACTION ISOLATION LEVEL READ COMMITTED"]
            if role := wrapper.settings_dict["OPTIONS"].get("assume_role"):
                quoted = sql.Identifier(role).as_string(self._connection)
                self._preamble.append(f"SET LOCAL ROLE {quoted.replace('%', '%%')}")
        return self._connection
