"""One Django connection of a thread that runs one job after another.

Each job finds Django's wrapper as it was made, and not connected. When the job connects, it is
handed the session of the last job, reset, and Django sets that up as it does one from its pool.
Sessions are kept even at CONN_MAX_AGE = 0, since connecting costs more than most jobs.
"""

import contextlib
import logging
import threading
import time
from dataclasses import dataclass
from typing import Any

import psycopg
from django.db import Error
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.postgresql.base import DatabaseWrapper
from django.db.backends.signals import connection_created
from psycopg.pq import TransactionStatus

from djbus import conf, private_apis
from djbus.runtime.cleanup import engine_setup, forks, messages, session_reset
from djbus.runtime.cleanup.messages import Raw
from djbus.runtime.cleanup.pooled_reset import PooledReset
from djbus.runtime.cleanup.session_reset import SessionReset
from djbus.runtime.cleanup.wrapper_state import WrapperState
from djbus.store.fleet import task_sessions
from djbus.tasks.execution import blame

logger = logging.getLogger("djbus")

# A connection that worked this recently, and has nothing to read, is taken to be alive.
_FRESH = 1.0
# Within this time, the answer to its reset is proof enough.
_JUST_NOW = 0.002
_expired_before = 0.0
_resizing = threading.Lock()


def expire_all() -> None:
    """After a failover, connections that still answer may be to a server that cannot write."""
    global _expired_before
    _expired_before = time.monotonic()


@dataclass
class _Session:
    raw: Raw
    reset: SessionReset
    # What the engine set on the wrapper as it connected, such as the isolation level.
    attributes: dict[str, Any]
    opened: float
    used: float
    # The engine ran statements as it connected, and must run them again for each job.
    needs_engine: bool
    is_spoiled: bool = False


@dataclass
class Suspended:
    """What an async job has on a connection while other jobs use the thread."""

    attributes: dict[str, Any]
    # This is set if the job keeps a session of Django's pool, which may grow by one meanwhile.
    pool: Any = None

    def close(self) -> None:
        if (raw := self.attributes["connection"]) is not None:
            raw.close()
            if self.pool:
                _resize(self.pool, -1)
                self.pool.putconn(raw)


class KeptConnection:
    def __init__(self, wrapper: BaseDatabaseWrapper) -> None:
        self.wrapper = wrapper
        self._settings = wrapper.settings_dict
        self._pooled = bool(self._settings["OPTIONS"].get("pool"))
        self._is_plain = (
            type(wrapper) is DatabaseWrapper
            and self._settings["AUTOCOMMIT"]
            and not self._settings["OPTIONS"].get("assume_role")
        )
        self._idle: _Session | None = None
        if wrapper.connection is None:
            # Each job leaves it so, and an unchanged wrapper is quick to restore.
            wrapper.autocommit = False
        vars(wrapper).update(connect=self._connect, close=self._close)
        self._state = WrapperState(wrapper)

    def mark_for_cancel(self) -> Any:
        """Give the connection if another thread may cancel its query. No later job gets it."""
        if session := _session_of(raw := self.wrapper.connection):
            session.is_spoiled = True
        return raw if hasattr(raw, "cancel_safe") else None

    def release(self, job: int | None) -> None:
        wrapper = self.wrapper
        if wrapper.connection is not None or wrapper.in_atomic_block:
            self._disconnect(job)
        self._state.restore()

    def suspend(self) -> Suspended | None:
        """Release the connection, but give what the job needs of it for its next call."""
        wrapper, pool = self.wrapper, None
        if wrapper.connection is None and self._state.is_intact():
            return None
        if not self._is_held():
            self._disconnect(None)
            # An engine forgets here what it knew of the session, as django-tenants its path.
            type(wrapper).close(wrapper)
        elif pool := getattr(wrapper, "pool", None):
            _resize(pool, 1)
        suspended = Suspended(self._state.take(), pool)
        self._state.restore()
        return suspended

    def resume(self, suspended: Suspended) -> None:
        vars(self.wrapper).update(suspended.attributes)
        if suspended.pool:
            _resize(suspended.pool, -1)

    def _is_held(self) -> bool:
        wrapper = self.wrapper
        if self._is_dirty():
            return False
        if session := _session_of(wrapper.connection):
            with contextlib.suppress(psycopg.Error):
                return session.reset.is_held(session.raw)
        # An iterator over SQLite reads from its connection until the last row.
        return wrapper.vendor == "sqlite" and not self._state.keeps_connection

    def _is_in_transaction(self) -> bool:
        raw = self.wrapper.connection
        return self.wrapper.in_atomic_block or (
            isinstance(raw, psycopg.Connection)
            and raw.pgconn.transaction_status
            not in (TransactionStatus.IDLE, TransactionStatus.UNKNOWN)
        )

    def _is_dirty(self) -> bool:
        wrapper = self.wrapper
        return (
            self._is_in_transaction()
            or wrapper.errors_occurred
            or wrapper.settings_dict is not self._settings
            or wrapper.autocommit != self._settings["AUTOCOMMIT"]
        )

    def _disconnect(self, job: int | None) -> None:
        wrapper = self.wrapper
        if not self._pooled and (session := self._start_reset()):
            self._close_idle()
            self._idle, wrapper.connection, wrapper.autocommit = session, None, False
            for name in session.attributes:
                vars(wrapper).pop(name, None)
            return
        if self._is_in_transaction():
            if job is not None:
                logger.warning("Job %s left a transaction open, which is rolled back.", job)
            if session := _session_of(wrapper.connection):
                session.is_spoiled = True
        private_apis.forget_transaction(wrapper)
        with contextlib.suppress(Error):
            self._close()

    def _start_reset(self) -> _Session | None:
        """Give the session, unless no other job should have it."""
        session = _session_of(self.wrapper.connection)
        if session is None or session.is_spoiled or self._is_dirty():
            return None
        session.used, longest = time.monotonic(), self._settings["CONN_MAX_AGE"]
        if longest and session.used > session.opened + longest:
            return None
        try:
            session.reset.start(session.raw)
        except Exception:
            logger.debug("A session could not be reset, so it is closed.", exc_info=True)
            return None
        return session

    def _set_up(self) -> None:
        """Repeat the project's set-up, inside the transaction of a reset behind a pooler."""
        wrapper, raw = self.wrapper, self.wrapper.connection
        # The pooler would lend the server session to another client after a commit.
        vars(raw)["commit"] = lambda: None
        try:
            # Neither the job's tenant nor its execute wrappers may have a part in the set-up.
            with self._state.set_aside():
                # A receiver's `atomic` block then makes a savepoint.
                wrapper.autocommit = False
                if (session := _session_of(raw)) and session.needs_engine:
                    given, _ = engine_setup.connect(wrapper, wrapper.get_connection_params(), raw)
                    if given is not raw:
                        given.close()
                private_apis.configure_session(wrapper)
                connection_created.send(sender=type(wrapper), connection=wrapper)
        finally:
            del vars(raw)["commit"]

    def _close(self) -> None:
        """Stands in for the wrapper's `close`, which a job may call too."""
        wrapper = self.wrapper
        self._close_idle()
        if self._pooled and (raw := wrapper.connection) is not None:
            session = self._start_reset()
            try:
                if session:
                    session.reset.finish(raw)
            except psycopg.Error:
                session = None
            if session is None:
                raw.close()
        type(wrapper).close(wrapper)

    def _close_idle(self) -> None:
        session, self._idle = self._idle, None
        if session:
            session.raw.close()

    def _connect(self) -> None:
        """Stands in for the wrapper's `connect`."""
        wrapper, attributes = self.wrapper, vars(self.wrapper)
        session = self._take_idle()
        if session and session.needs_engine:
            attributes["get_new_connection"] = lambda parameters: self._open(
                parameters, session.raw
            )
        elif session:
            session.reset.begin_job(self._set_up)
            attributes.update(session.attributes)
            if self._is_plain and not private_apis.has_receiver_besides(
                connection_created, forks.note
            ):
                # The reset has set the time zone, which is all that Django would do.
                wrapper.connection, wrapper.autocommit = session.raw, True
                return
            attributes["get_connection_params"] = dict
            attributes["get_new_connection"] = lambda _: session.raw
        else:
            attributes["get_new_connection"] = self._open
        # A job that cannot connect to djbus's own database is not at fault.
        is_own = wrapper.alias == conf.current().database
        try:
            with blame.own_queries() if is_own else contextlib.nullcontext():
                type(wrapper).connect(wrapper)
        finally:
            attributes.pop("get_connection_params", None)
            attributes.pop("get_new_connection", None)

    def _take_idle(self) -> _Session | None:
        session, self._idle = self._idle, None
        if session is None:
            return None
        is_usable = False
        try:
            if session.opened >= _expired_before:
                session.reset.finish(session.raw)
                idle = time.monotonic() - session.used
                if idle > _FRESH or (idle > _JUST_NOW and messages.is_readable(session.raw)):
                    messages.ask(session.raw, b"SELECT 1")
                is_usable = True
        except psycopg.Error:
            pass
        finally:
            if not is_usable:
                session.raw.close()
        return session if is_usable else None

    def _open(self, parameters: dict[str, Any], kept: Raw | None = None) -> Any:
        wrapper, before = self.wrapper, vars(self.wrapper).copy()
        raw, needs_engine = engine_setup.connect(wrapper, parameters, kept)
        if wrapper.vendor != "postgresql" or not isinstance(raw, psycopg.Connection):
            return raw
        added = {key: one for key, one in vars(wrapper).items() if before.get(key) is not one}
        # From here on a failure closes the connection, or gives it back to its pool.
        wrapper.connection = raw
        if (session := _session_of(raw)) is None:
            now = time.monotonic()
            name, is_pooled = task_sessions.names.get(wrapper.alias), session_reset.is_pooled(raw)
            # A pooler passes the name on to clients that have none, which might be ended for it.
            if name and not (is_pooled or raw.info.parameter_status("application_name")):
                messages.ask(raw, f"SET application_name = '{name}'".encode())
            # The engine sets the role again, and may need the first role's rights until then.
            zone = wrapper.timezone_name
            settings = session_reset.first_settings(raw, zone, keeps_role=not needs_engine)
            if is_pooled:
                reset: SessionReset = PooledReset(raw, settings, wrapper.alias)
            else:
                reset = SessionReset(raw, settings)
            session = _Session(raw, reset, added, now, now, needs_engine)
            vars(raw)["djbus_session"] = session
        session.reset.begin_job(self._set_up)
        return raw


def _session_of(raw: object) -> _Session | None:
    """The record is kept on the connection, which Django's pool may hand to any thread."""
    return getattr(raw, "djbus_session", None)


def _resize(pool: Any, by: int) -> None:
    """Calls that waited for a session that a suspended job keeps would hold up that very job."""
    with _resizing:
        pool.resize(pool.min_size, pool.max_size + by)
