"""Keeping a job that runs in a test's thread from the test's locals and database sessions."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import psycopg
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg import sql
from psycopg.pq import TransactionStatus

from djbus import private_apis
from djbus.runtime.cleanup import thread_locals
from djbus.runtime.cleanup.messages import Raw

_SETTINGS = """
    SELECT name, pg_catalog.current_setting(name) FROM (
        SELECT 1, 'session_authorization' UNION ALL SELECT 2, 'role' UNION ALL
        SELECT 3, name FROM pg_catalog.pg_settings WHERE context IN ('user', 'superuser')
    ) AS settings (rank, name) WHERE name NOT LIKE 'transaction%' ORDER BY rank
"""
# Each row is the statement that gives up one thing that the session holds. A lock may have been
# taken several times, and its function is called until it answers false.
_HOLDINGS = """
    SELECT format('CLOSE %I', name) FROM pg_catalog.pg_cursors WHERE name <> ''
    UNION ALL SELECT format('DEALLOCATE %I', name) FROM pg_catalog.pg_prepared_statements
    WHERE from_sql
    UNION ALL SELECT format(
        'DROP %s IF EXISTS pg_temp.%I CASCADE',
        CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, relname
    ) FROM pg_catalog.pg_class
    WHERE relnamespace = pg_catalog.pg_my_temp_schema() AND relkind IN ('r', 'p', 'v', 'S')
    UNION ALL SELECT format(
        'DO $$BEGIN WHILE pg_advisory_unlock%s(%s) LOOP END LOOP; END$$',
        CASE mode WHEN 'ShareLock' THEN '_shared' END,
        CASE objsubid WHEN 1 THEN (classid::bigint << 32 | objid::bigint)::text
        ELSE classid::int || ',' || objid::int END
    ) FROM pg_catalog.pg_locks WHERE locktype = 'advisory' AND pid = pg_catalog.pg_backend_pid()
"""
_SETS = re.compile(r"(?:^|;)\s*(?:re)?set\s|set_config", re.IGNORECASE)
_CUSTOM_NAME = re.compile(r"\w+(?:\.\w+)+")


@contextmanager
def apart_from_the_test() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(thread_locals.put_back, thread_locals.take())
        stack.callback(thread_locals.take)
        for wrapper in connections.all():
            if wrapper.vendor == "postgresql":
                is_shared = wrapper.connection is not None and not wrapper.autocommit
                stack.enter_context(_undoing(wrapper) if is_shared else _new_session(wrapper))
        yield


@contextmanager
def _restoring_attributes(wrapper: BaseDatabaseWrapper) -> Iterator[None]:
    before = vars(wrapper).copy()
    wrapper.execute_wrappers = wrapper.execute_wrappers.copy()
    try:
        yield
    finally:
        before["run_on_commit"] = private_apis.commit_hooks(wrapper)
        if wrapper.in_atomic_block:
            # Savepoints are named by this count, and a broken transaction stays broken.
            before |= {name: vars(wrapper)[name] for name in ("savepoint_state", "needs_rollback")}
        vars(wrapper).clear()
        vars(wrapper).update(before)


@contextmanager
def _new_session(wrapper: BaseDatabaseWrapper) -> Iterator[None]:
    with _restoring_attributes(wrapper):
        wrapper.connection = None
        try:
            yield
        finally:
            private_apis.forget_transaction(wrapper)
            private_apis.commit_hooks(wrapper).clear()
            if (raw := wrapper.connection) is not None:
                # The server frees the locks of a closed session only a moment later.
                if raw.pgconn.transaction_status == TransactionStatus.IDLE:
                    raw.pgconn.exec_(b"SELECT pg_catalog.pg_advisory_unlock_all()")
                # Django's pool would hand the session on as it is.
                raw.close()
                wrapper.close()


@contextmanager
def _undoing(wrapper: BaseDatabaseWrapper) -> Iterator[None]:
    """Only the test's session sees the rows of its open transaction, so the job runs there."""
    raw: Raw = wrapper.connection
    if not _is_usable(raw):
        yield
        return
    settings, holdings = dict(_rows(raw, _SETTINGS)), _rows(raw, _HOLDINGS)
    custom: dict[str, str] = {}

    def note_custom(execute: Callable[..., Any], query: Any, params: Any, *rest: Any) -> Any:
        """PostgreSQL cannot list custom settings, so their names are read from the job's SQL."""
        if _SETS.search(str(query)) and _is_usable(raw):
            for name in set(_CUSTOM_NAME.findall(f"{query} {params}")) - custom.keys():
                custom[name] = _setting(raw, name)
        return execute(query, params, *rest)

    try:
        with _restoring_attributes(wrapper):
            wrapper.execute_wrappers.append(note_custom)
            yield
    finally:
        if _is_usable(raw):
            now = dict(_rows(raw, _SETTINGS)) | {name: _setting(raw, name) for name in custom}
            for name, value in (custom | settings).items():
                if now.get(name) != value or name in ("session_authorization", "role"):
                    _rows(raw, sql.SQL("SELECT set_config({}, {}, false)").format(name, value))
            for row in _rows(raw, _HOLDINGS):
                if row not in holdings:
                    raw.execute(row[0], prepare=False)


def _is_usable(raw: Raw) -> bool:
    return raw.pgconn.transaction_status in (TransactionStatus.IDLE, TransactionStatus.INTRANS)


def _setting(raw: Raw, name: str) -> str:
    return _rows(raw, sql.SQL("SELECT current_setting({}, true)").format(name))[0][0] or ""


def _rows(raw: Raw, query: Any) -> list[Any]:
    with psycopg.Cursor(raw, row_factory=psycopg.rows.tuple_row) as cursor:
        return cursor.execute(query, prepare=False).fetchall()
