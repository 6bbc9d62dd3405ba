"""Releasing the advisory locks that a job has left in the server sessions of a pooler.

Such a lock would stop other jobs until one of them happened on its session.
"""

import contextlib
import threading
import time

import psycopg
from django.db import connections

from djbus.db.session import Session
from djbus.runtime.cleanup.messages import Raw, ask

MARK = "pg_catalog.current_setting('djbus.job', true)"
_PATIENCE, _POLL = 10.0, 0.02
# The session that asks is lent to this client, so it is as good as idle.
_LOCKERS = """
    SELECT pid, state = 'idle' OR pid = pg_catalog.pg_backend_pid()
    FROM pg_catalog.pg_lock_status() JOIN pg_catalog.pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND pid = ANY ('{%s}')
"""
_UNLOCK_IF_MARKED = f"""
    SELECT pg_catalog.pg_backend_pid(),
        CASE WHEN {MARK} = %s THEN pg_catalog.pg_advisory_unlock_all() END
"""


def release(alias: str, mark: str, backends: set[str], raw: Raw) -> None:
    """Opens no connection besides the job's own, `raw`, unless there is a lock."""
    with contextlib.suppress(psycopg.Error):
        backends = _try(alias, mark, backends, raw)
    if backends:
        release_in_background(alias, mark, backends)


def release_in_background(alias: str, mark: str, backends: set[str]) -> None:
    """Another client may be using a session just now, so this tries for a while."""
    wrapper, give_up_at = connections[alias], time.monotonic() + _PATIENCE

    def keep_trying(left: set[str]) -> None:
        # A session only reads the wrapper's settings.
        connections[alias] = wrapper
        with (
            contextlib.closing(Session("reset", "", alias)) as own,
            contextlib.suppress(psycopg.Error),
        ):
            while (left := _try(alias, mark, left, own)) and time.monotonic() < give_up_at:
                time.sleep(_POLL)

    # No thread can start while the interpreter exits.
    with contextlib.suppress(RuntimeError):
        threading.Thread(target=keep_trying, args=[backends], daemon=True).start()


def _try(alias: str, mark: str, backends: set[str], asker: Raw | Session) -> set[str]:
    """Gives the sessions that may still hold a lock of the job's."""
    lockers = _lockers(asker, backends)
    left = set(lockers)
    if any(lockers.values()):
        _unlock_idle(alias, mark, left)
    return left


def _lockers(asker: Raw | Session, backends: set[str]) -> dict[str, bool]:
    """Those of the sessions that hold a lock, and whether each could be borrowed now."""
    question = _LOCKERS % ",".join(backends)
    if isinstance(asker, Session):
        return {str(backend): bool(is_idle) for backend, is_idle in asker.execute(question)[0]}
    return {backend: is_idle == "t" for backend, is_idle in ask(asker, question.encode())}


def _unlock_idle(alias: str, mark: str, backends: set[str]) -> None:
    """A pooler cannot be asked for one session, so this borrows one after another.

    It does so only while a wanted one is idle, and so never waits with the others in hand.
    """
    with contextlib.ExitStack() as borrowed:
        is_wanted = True
        while is_wanted:
            session = borrowed.enter_context(contextlib.closing(Session("reset", "", alias)))
            session.execute("BEGIN")
            borrowed.callback(session.execute, "COMMIT")
            [[(backend, _)]] = session.execute(_UNLOCK_IF_MARKED, [mark])
            backends.discard(str(backend))
            is_wanted = any(_lockers(session, backends).values())
