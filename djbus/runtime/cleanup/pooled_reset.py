"""Keeping jobs apart behind a pooler, which may lend each transaction another server session.

A job marks each server session that it uses, in the setting `djbus.job`. Before each transaction
it reads the mark, and resets a session that is not its own. The pooler's other clients count on the
project's set-up, so a reset repeats that. It spares locks and the like that no job has left.
"""

import os
import secrets
from collections.abc import Callable

from djbus import private_apis
from djbus.runtime.cleanup import pooled_locks, session_reset
from djbus.runtime.cleanup.messages import (
    Raw,
    ask,
    ask_and_keep_session,
    ask_each,
    passes_flush,
    send,
)

_READ_MARK = f"SELECT {pooled_locks.MARK}".encode()
# A mark ends in this if another client's lock, cursor or table was in the session before the job.
_SPARE = "+"
# A pooler sets these for each client. Any other setting may be what a stranger left behind.
_POOLER_SETTINGS = {
    "application_name",
    "client_connection_check_interval",
    "client_encoding",
    "DateStyle",
    "IntervalStyle",
    "standard_conforming_strings",
    "TimeZone",
}


class PooledReset(session_reset.SessionReset):
    def __init__(self, raw: Raw, settings: dict[str, str], alias: str) -> None:
        super().__init__(raw, {name: settings[name] for name in _POOLER_SETTINGS & settings.keys()})
        self._alias = alias
        self._keeps_session = passes_flush(raw)
        self._set_up: Callable[[], object] = bool
        # The mark is empty between jobs, and while djbus's own statements run.
        self._mark = ""
        # The job's server sessions by process id, and whether each holds what must be spared.
        self._visited: dict[str, bool] = {}
        private_apis.before_each_transaction(raw, self._enter)
        # A fork must leave its parent's locks alone.
        self._process = os.getpid()
        vars(raw)["close"] = lambda: self._close(raw)

    def begin_job(self, set_up: Callable[[], object]) -> None:
        self._set_up, self._mark, self._visited = set_up, secrets.token_hex(8), {}

    def is_held(self, raw: Raw) -> bool:
        [[backend, is_held]] = ask(raw, session_reset.HOLDINGS)
        return is_held == "t" and self._visited.get(backend) is False

    def start(self, raw: Raw) -> None:
        mark, self._mark = self._mark, ""
        missed = self._own_sessions()
        missed.discard(self._reset(raw, is_leaving=True))
        send(raw, b"COMMIT")
        self._is_pending = True
        if missed:
            self.finish(raw)
            pooled_locks.release(self._alias, mark, missed, raw)

    def _own_sessions(self) -> set[str]:
        return {backend for backend, spares in self._visited.items() if not spares}

    def _close(self, raw: Raw) -> None:
        """Stands in for `close`, which ends no server session here and so releases no lock."""
        mark, self._mark = self._mark, ""
        type(raw).close(raw)
        if mark and os.getpid() == self._process and (backends := self._own_sessions()):
            pooled_locks.release_in_background(self._alias, mark, backends)

    def _enter(self, raw: Raw) -> None:
        """Leaves the connection on a server session that holds nothing of another job's."""
        mark, self._mark = self._mark, ""
        if not mark:
            return
        try:
            if self._visited and self._ask(raw, b"BEGIN", _READ_MARK, b"COMMIT").startswith(mark):
                return
            spares = self._visited[self._reset(raw, is_leaving=False)]
            self._ask(raw, f"SET djbus.job = '{mark}{_SPARE * spares}'".encode(), b"COMMIT")
        except BaseException:
            # The pooler then closes the server session too, which may be half reset.
            raw.close()
            raise
        finally:
            self._mark = mark

    def _ask(self, raw: Raw, *statements: bytes) -> str:
        if self._keeps_session:
            rows = ask_and_keep_session(raw, *statements)
        else:
            rows = ask_each(raw, b";".join(statements))
        return rows[0][0] if rows else ""

    def _reset(self, raw: Raw, *, is_leaving: bool) -> str:
        """Reset the session that is lent now, in a transaction that stays open, and give its id."""
        statements = b"BEGIN;" + _READ_MARK + b";" + self._settings + session_reset.HOLDINGS
        [mark], *_, [backend, holdings] = ask_each(raw, statements)
        is_held = holdings == "t"
        # A job's own `RESET ALL` wipes its mark, and not what it holds.
        is_own = not mark and self._visited.get(backend) is False
        is_left = bool(mark) and not mark.endswith(_SPARE)
        if is_held and (is_left or (is_own and is_leaving)):
            prepared = ask(raw, session_reset.DROP_HOLDINGS + session_reset.PREPARED_BY_SQL)
            ask(raw, session_reset.deallocate(raw, prepared))
        self._visited[backend] = is_held and not (is_left or is_own)
        self._set_up()
        return backend
