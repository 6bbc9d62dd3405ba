"""Undoing what a job did to a PostgreSQL session.

`DISCARD ALL` would also drop psycopg's prepared statements and every cached plan, and cannot share
a message with the statements that bring back the session's first settings.
"""

import contextlib
import select
from collections.abc import Callable
from typing import Any

import psycopg
from psycopg import sql
from psycopg.pq import ExecStatus

from djbus import private_apis

Raw = psycopg.Connection[Any]
Rows = list[list[str]]

# The server would otherwise finish a killed worker's query beside the job's next run. The setting
# is missing before PostgreSQL 14, and a value that the project chose stays.
_WATCH_CLIENT = b"""
    SELECT pg_catalog.set_config('client_connection_check_interval', '1s', false)
    WHERE pg_catalog.current_setting('client_connection_check_interval', true) = '0'
"""
_SETTINGS = b"""
    SELECT name, setting FROM pg_catalog.pg_settings
    WHERE source = 'session' AND name NOT LIKE 'transaction%'
"""
_IDENTITY = b"SELECT pg_catalog.pg_backend_pid(), pg_catalog.current_setting('role')"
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
# `RESET ALL` comes first, so that the job's `statement_timeout` cannot end the rest.
_RESET_SETTINGS = b"RESET ALL;RESET SESSION AUTHORIZATION;RESET ROLE;DISCARD SEQUENCES;"
_DROP_HOLDINGS = b"CLOSE ALL;UNLISTEN *;SELECT pg_catalog.pg_advisory_unlock_all();DISCARD TEMP;"
_PREPARED_BY_SQL = b"SELECT name FROM pg_catalog.pg_prepared_statements WHERE from_sql"
_HOLDINGS = b"""
    SELECT pg_catalog.pg_backend_pid(),
        EXISTS (SELECT FROM pg_catalog.pg_cursor())
        OR EXISTS (SELECT FROM pg_catalog.pg_listening_channels())
        OR EXISTS (SELECT FROM pg_catalog.pg_prepared_statement() WHERE from_sql)
        OR EXISTS (
            SELECT FROM pg_catalog.pg_lock_status()
            WHERE locktype = 'advisory' AND pid = pg_catalog.pg_backend_pid()
        )
        OR EXISTS (
            SELECT FROM pg_catalog.pg_depend
            WHERE refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass
                AND refobjid = pg_catalog.pg_my_temp_schema()
        )
"""


class SessionReset:
    """Takes note of a new connection's state, and returns the connection to it after each job."""

    def __init__(self, raw: Raw, time_zone: str | None, *, keeps_role: bool = True) -> None:
        # A server on Windows refuses the setting.
        with contextlib.suppress(psycopg.DataError, psycopg.ProgrammingError):
            _ask(raw, _WATCH_CLIENT)
        settings = {name: value for name, value in _ask(raw, _SETTINGS)}  # noqa: C416
        [[backend, role]] = _ask(raw, _IDENTITY)
        # A pooler makes up the process id that it greets with.
        self.is_shared = int(backend) != raw.info.backend_pid
        if self.is_shared:
            settings = {name: settings[name] for name in _POOLER_SETTINGS & settings.keys()}
        # Django would otherwise spend a round trip on the zone in every job.
        if time_zone and time_zone != raw.info.parameter_status("TimeZone"):
            settings["TimeZone"] = time_zone
        if keeps_role and role != "none" and not self.is_shared:
            settings["role"] = role
        self._settings = _RESET_SETTINGS + b"".join(_set(raw, *one) for one in settings.items())
        self._prepares = raw.prepare_threshold is not None
        self._restore_client = private_apis.client_state_restorer(raw)
        self._is_pending = False
        self._found: Rows = []

    def begin_job(self, raw: Raw, set_up: Callable[[], object]) -> None:
        """Behind a pooler, an earlier job's reset may have missed the session that is lent now."""
        self._found = []
        self._found = self._reset_shared(raw, set_up)
        _receive(raw)

    def is_held(self, raw: Raw) -> bool:
        """Whether the job has a cursor, a lock, a temporary table or the like in the session."""
        return _ask(raw, _HOLDINGS)[0][1] == "t" and not (self._found and self._found[0][1] == "t")

    def start(self, raw: Raw, set_up: Callable[[], object]) -> None:
        """Have the server reset the session now. Call `finish` before the connection's next use."""
        if self.is_shared:
            self._reset_shared(raw, set_up)
        else:
            keeps_prepared = self._prepares or raw.prepare_threshold is not None
            last = _PREPARED_BY_SQL if keeps_prepared else b"DEALLOCATE ALL"
            _send(raw, self._settings + _DROP_HOLDINGS + last)
        self._is_pending = True

    def finish(self, raw: Raw) -> None:
        """Raises if the session could not be reset."""
        if self._is_pending:
            self._is_pending = False
            if prepared := _receive(raw):
                _ask(raw, _deallocate(raw, prepared))
            self._restore_client(raw)

    def _reset_shared(self, raw: Raw, set_up: Callable[[], object]) -> Rows:
        """A pooler may lend any server session here, and lends it to other clients afterwards.

        They count on the project's set-up, so that is repeated in the same transaction. Locks
        and the like are dropped only from the session in which this job began and found none.
        """
        [[backend, is_held]] = _ask(raw, b"BEGIN;" + self._settings + _HOLDINGS)
        set_up()
        last = b""
        if is_held == "t" and self._found == [[backend, "f"]]:
            last = _DROP_HOLDINGS + _deallocate(raw, _ask(raw, _PREPARED_BY_SQL))
        _send(raw, last + b"COMMIT")
        return [[backend, is_held]]


def is_alive(raw: Raw, *, is_fresh: bool) -> bool:
    """A connection that worked just now, and has nothing to read, needs no ping."""
    poll = select.poll()
    poll.register(raw.fileno(), select.POLLIN)
    return (is_fresh and not poll.poll(0)) or bool(_ask(raw, b"SELECT 1"))


def _set(raw: Raw, name: str, value: str) -> bytes:
    # `SET` is cheaper to run, but would take a list such as `search_path` for one item.
    is_list = "," in value or '"' in value or not value
    form = "SELECT pg_catalog.set_config({1}, {2}, false);" if is_list else "SET {0} = {2};"
    return sql.SQL(form).format(sql.Identifier(name), name, value).as_bytes(raw)


def _deallocate(raw: Raw, names: Rows) -> bytes:
    return b"".join(b"DEALLOCATE %s;" % sql.Identifier(name).as_bytes(raw) for [name] in names)


def _ask(raw: Raw, statements: bytes) -> Rows:
    _send(raw, statements)
    return _receive(raw)


def _send(raw: Raw, statements: bytes) -> None:
    raw.pgconn.send_query(statements)


def _receive(raw: Raw) -> Rows:
    """The rows of the last statement. The server runs none after one that fails."""
    last = private_apis.await_results(raw)[-1]
    if last.status == ExecStatus.FATAL_ERROR:
        raise psycopg.errors.error_from_result(last)
    return [
        [(last.get_value(row, column) or b"").decode() for column in range(last.nfields)]
        for row in range(last.ntuples)
    ]
