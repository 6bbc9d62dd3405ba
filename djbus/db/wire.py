"""A connection driven through libpq itself.

psycopg's cursors have no timeout for a server that has gone silent, and cost as much as the
database does for a small claim.
"""

import select
import time
from collections.abc import Callable, Sequence
from typing import Any

import psycopg
from psycopg import errors
from psycopg.adapt import Transformer
from psycopg.pq import ExecStatus

from djbus.db import Rows


class Wire:
    def __init__(self, parameters: dict[str, Any], patience: float) -> None:
        self._connection = psycopg.connect(**parameters, autocommit=True)
        self._libpq = self._connection.pgconn
        self._transformer = Transformer(self._connection)
        self._patience = patience
        self._poll = select.poll()

    def exchange(
        self, statements: str, arguments: Sequence[object], once_sent: Callable[[], None] | None
    ) -> list[Rows]:
        """Send one message, with each `%s` replaced by a literal, and give each query's rows."""
        libpq, literal = self._libpq, self._transformer.as_literal
        literals = [b"NULL" if one is None else literal(one) for one in arguments]
        libpq.send_query(statements.encode() % tuple(literals))
        while libpq.flush():
            self._await(select.POLLIN | select.POLLOUT)
        if once_sent:
            once_sent()
        results: list[Rows] = []
        while True:
            while libpq.is_busy():
                self._await(select.POLLIN)
            if (result := libpq.get_result()) is None:
                return results
            if result.status == ExecStatus.TUPLES_OK:
                self._transformer.set_pgresult(result)
                results.append(self._transformer.load_rows(0, result.ntuples, tuple))
            elif result.status != ExecStatus.COMMAND_OK:
                raise errors.error_from_result(result)

    def notifications(self, timeout: float) -> list[str]:
        """The payloads that have arrived, waiting up to `timeout` for the first."""
        deadline = time.monotonic() + timeout
        while True:
            notes = [note.extra.decode() for note in iter(self._libpq.notifies, None)]
            if notes or not self._read(select.POLLIN, max(deadline - time.monotonic(), 0)):
                return notes

    @property
    def greeted_by(self) -> int:
        """The process id that the other end gave as it was connected to."""
        return self._libpq.backend_pid

    def close(self) -> None:
        self._connection.close()

    def _await(self, events: int) -> None:
        # A second look, because the time may have run out while this host was suspended.
        if not (self._read(events, self._patience) or self._read(events, self._patience / 10)):
            raise psycopg.OperationalError(f"no answer for {self._patience:g} s")

    def _read(self, events: int, timeout: float) -> bool:
        self._poll.register(self._libpq.socket, events)
        if not self._poll.poll(timeout * 1000):
            return False
        self._libpq.consume_input()
        return True
