"""Undoing what a job did to a PostgreSQL session.

`DISCARD ALL` would also drop psycopg's prepared statements and every cached plan, and cannot share
a message with the statements that bring back the session's first settings.
"""

import contextlib
from collections.abc import Callable

import psycopg
from psycopg import sql

from djbus import private_apis
from djbus.runtime.cleanup.messages import Raw, Rows, ask, receive_between_jobs, send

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
# `RESET ALL` comes first, so that the job's `statement_timeout` cannot end the rest.
_RESET_SETTINGS = b"RESET ALL;RESET SESSION AUTHORIZATION;RESET ROLE;DISCARD SEQUENCES;"
DROP_HOLDINGS = b"CLOSE ALL;UNLISTEN *;SELECT pg_catalog.pg_advisory_unlock_all();DISCARD TEMP;"
PREPARED_BY_SQL = b"SELECT name FROM pg_catalog.pg_prepared_statements WHERE from_sql"
HOLDINGS = b"""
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


def first_settings(raw: Raw, time_zone: str | None, *, keeps_role: bool) -> dict[str, str]:
    """The settings of a new connection, to which each reset returns."""
    # A server on Windows refuses the setting.
    with contextlib.suppress(psycopg.DataError, psycopg.ProgrammingError):
        ask(raw, _WATCH_CLIENT)
    settings = {name: value for name, value in ask(raw, _SETTINGS)}  # noqa: C416
    # Django would otherwise spend a round trip on the zone in every job.
    if time_zone and time_zone != raw.info.parameter_status("TimeZone"):
        settings["TimeZone"] = time_zone
    if keeps_role and (role := ask(raw, b"SHOW role")[0][0]) != "none":
        settings["role"] = role
    return settings


def is_pooled(raw: Raw) -> bool:
    """A pooler makes up the process id that it greets with."""
    return ask(raw, b"SELECT pg_catalog.pg_backend_pid()") != [[str(raw.info.backend_pid)]]


class SessionReset:
    """Returns a connection to its first state after each job."""

    def __init__(self, raw: Raw, settings: dict[str, str]) -> None:
        self._settings = _RESET_SETTINGS + b"".join(_set(raw, *one) for one in settings.items())
        self._prepares = raw.prepare_threshold is not None
        self._restore_client = private_apis.client_state_restorer(raw)
        self._is_pending = False

    def begin_job(self, set_up: Callable[[], object]) -> None:
        """`set_up` repeats the project's set-up, for a session that is reset during the job."""

    def is_held(self, raw: Raw) -> bool:
        """Whether the job has a cursor, a lock, a temporary table or the like in the session."""
        return ask(raw, HOLDINGS)[0][1] == "t"

    def start(self, raw: Raw) -> None:
        """Have the server reset the session now. Call `finish` before the connection's next use."""
        keeps_prepared = self._prepares or raw.prepare_threshold is not None
        last = PREPARED_BY_SQL if keeps_prepared else b"DEALLOCATE ALL"
        send(raw, self._settings + DROP_HOLDINGS + last)
        self._is_pending = True

    def finish(self, raw: Raw) -> None:
        """Raises if the session could not be reset."""
        if self._is_pending:
            self._is_pending = False
            if prepared := receive_between_jobs(raw):
                ask(raw, deallocate(raw, prepared))
            self._restore_client(raw)


def deallocate(raw: Raw, names: Rows) -> bytes:
    return b"".join(b"DEALLOCATE %s;" % sql.Identifier(name).as_bytes(raw) for [name] in names)


def _set(raw: Raw, name: str, value: str) -> bytes:
    # `SET` is cheaper to run, but would take a list such as `search_path` for one item.
    is_list = "," in value or '"' in value or not value
    form = "SELECT pg_catalog.set_config({1}, {2}, false);" if is_list else "SET {0} = {2};"
    return sql.SQL(form).format(sql.Identifier(name), name, value).as_bytes(raw)
