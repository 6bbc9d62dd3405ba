"""The Django connections of a thread that runs one job after another.

They are kept between jobs even at CONN_MAX_AGE = 0, since connecting costs more than most jobs.
"""

import contextlib
import functools
import logging
import os
import re
import select
import threading
import time
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import psycopg
from django.db import Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from psycopg.pq import TransactionStatus
from psycopg.sql import Composable

from djbus import private_apis
from djbus.runtime.process import forks

logger = logging.getLogger("djbus")

_SESSION_CHANGE = re.compile(
    r"(?:^|;)(?:\s|--[^\n]*\n|/\*.*?\*/)*+"
    r"(?:RESET\b|SET\s++(?!LOCAL\b|CONSTRAINTS\b|TRANSACTION\b))"
    r"|set_config\s*\((?![^()]*,\s*true\s*\))",
    re.IGNORECASE | re.DOTALL,
)
# A connection that worked this recently, and has nothing to read, needs no ping.
_FRESH = 1.0
# The setting is missing before PostgreSQL 14, and a value that the project chose stays.
_WATCH_CLIENT = """
    SELECT pg_catalog.set_config('client_connection_check_interval', '1s', false)
    WHERE pg_catalog.current_setting('client_connection_check_interval', true) = '0'
"""
_watched: WeakSet[psycopg.Connection[Any]] = WeakSet()
_local = threading.local()
_expired_before = 0.0


def expire_all() -> None:
    """After a failover, connections that still answer may be to a server that cannot write."""
    global _expired_before
    _expired_before = time.monotonic()


class _KeptConnection:
    def __init__(self, wrapper: BaseDatabaseWrapper) -> None:
        self.wrapper = wrapper
        self.opened = self.used = time.monotonic()
        self.altered = False
        self._pooled = bool(wrapper.settings_dict["OPTIONS"].get("pool"))
        self._postgresql = wrapper.vendor == "postgresql"
        self._ping = wrapper.is_usable
        wrapper.is_usable = self._is_usable  # type: ignore[method-assign]
        # The wrapper goes in front, because `execute_wrapper()` takes its own entry off the end.
        wrapper.execute_wrappers.insert(0, self._detect_session_change)

    def release(self, job: int | None) -> None:
        wrapper = self.wrapper
        if wrapper.connection is None and not wrapper.in_atomic_block:
            return
        if private_apis.was_used(wrapper):
            self.used = time.monotonic()
        left_open = self._is_in_transaction()
        if left_open and job is not None:
            logger.warning("Job %s left a transaction open, which is rolled back.", job)
        is_dirty = left_open or self.altered or wrapper.errors_occurred
        is_dirty |= wrapper.autocommit != wrapper.settings_dict["AUTOCOMMIT"]
        is_expired = bool(wrapper.settings_dict["CONN_MAX_AGE"]) and self.used > (
            wrapper.close_at or 0
        )
        if is_dirty or is_expired or self._pooled:
            self._close(discard=is_dirty)
        else:
            private_apis.check_before_next_use(wrapper)

    def _is_in_transaction(self) -> bool:
        if self.wrapper.in_atomic_block or not self._postgresql:
            return self.wrapper.in_atomic_block
        status = self.wrapper.connection.pgconn.transaction_status
        return status not in (TransactionStatus.IDLE, TransactionStatus.UNKNOWN)

    def _close(self, *, discard: bool) -> None:
        wrapper = self.wrapper
        private_apis.forget_transaction(wrapper)
        with contextlib.suppress(Error):
            if discard and self._pooled and wrapper.connection is not None:
                wrapper.connection.close()
            wrapper.close()

    def _is_usable(self) -> bool:
        if self.opened < _expired_before:
            return False
        raw = self.wrapper.connection
        if self._postgresql and raw and not raw.closed and time.monotonic() - self.used < _FRESH:
            poll = select.poll()
            poll.register(raw.fileno(), select.POLLIN)
            if not poll.poll(0):
                return True
        return self._ping()

    def _detect_session_change(self, execute: Callable[..., Any], sql: Any, *rest: Any) -> Any:
        text = sql.as_string(self.wrapper.connection) if isinstance(sql, Composable) else sql
        text = text[:2000].decode(errors="replace") if isinstance(text, bytes) else text
        if isinstance(text, str) and _SESSION_CHANGE.search(text, 0, 2000):
            self.altered = True
        return execute(sql, *rest)


class ThreadConnections:
    """The connections of the thread that creates this object."""

    def __init__(self) -> None:
        self.kept: dict[str, _KeptConnection] = {}
        _local.owner = self

    @staticmethod
    def of_this_thread() -> "ThreadConnections":
        owner: ThreadConnections = _local.owner
        return owner

    def mark_for_cancel(self) -> list[Any]:
        """Give the connections whose queries another thread may cancel. No later job gets them."""
        found = []
        for kept in list(self.kept.values()):
            kept.altered = True
            if hasattr(raw := kept.wrapper.connection, "cancel_safe"):
                found.append(raw)
        return found

    def release(self, job: int | None = None) -> None:
        """Undo whatever the last job left behind, so that the next gets clean connections."""
        for kept in self.kept.values():
            kept.release(job)


@functools.cache
def install_hooks() -> None:
    for alias in connections:
        # Without health checks, Django's pool could hand a job a broken connection.
        if connections.settings[alias]["OPTIONS"].get("pool"):
            connections.settings[alias]["CONN_HEALTH_CHECKS"] = True
    # This receiver comes after the project's, so that what they set counts as the normal state.
    connection_created.connect(_on_connection_created)
    # If such a one were a thread's first, it would never be checked, and every job would get it.
    private_apis.close_connections_whose_setup_fails()
    connection_created.connect(forks.note)
    for wrapper in connections.all(initialized_only=True):
        forks.note(wrapper)
    os.register_at_fork(after_in_child=forks.disown_connections)


def _on_connection_created(connection: BaseDatabaseWrapper, **kwargs: Any) -> None:
    if (owner := getattr(_local, "owner", None)) is None:
        return
    if connection.alias in connections and connections[connection.alias] is connection:
        kept = owner.kept.get(connection.alias) or _KeptConnection(connection)
        kept.opened, kept.altered = time.monotonic(), False
        owner.kept[connection.alias] = kept
        with connection.wrap_database_errors:
            _end_queries_with_worker(connection.connection)


def _end_queries_with_worker(raw: object) -> None:
    """The server would otherwise finish a killed worker's query beside the job's next run."""
    if isinstance(raw, psycopg.Connection) and raw not in _watched:
        _watched.add(raw)
        # A server on Windows refuses the setting.
        with (
            contextlib.suppress(psycopg.DataError, psycopg.ProgrammingError),
            contextlib.nullcontext() if raw.autocommit else raw.transaction(),
        ):
            raw.execute(_WATCH_CLIENT)
