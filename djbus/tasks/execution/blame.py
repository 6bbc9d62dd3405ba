"""Telling the errors that are not a task's fault, and so spend none of its attempts."""

import signal
import traceback
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager

import psycopg
from django.db import Error

from djbus.exceptions import NotMigrated

# These SQLSTATEs are for a broken connection, a lack of resources, a shutdown and a standby.
_OUTAGES = ("08", "53", "57P", "25006")
# These are for a conflict with another transaction, and for too long a wait on its locks.
_CONTENTION = ("40", "55P03", "57014")
_STOP_SIGNALS = [getattr(signal, name, signal.SIGTERM) for name in ("SIGTERM", "SIGINT", "SIGHUP")]
# A shell adds 128 to the signal's number. ffmpeg and ssh catch the signal, and exit with 255.
_STOPPED = (*(-one for one in _STOP_SIGNALS), *(128 + one for one in _STOP_SIGNALS), 255)
_MARK = "_djbus_is_own_trouble"


def is_outage(error: BaseException, also: tuple[str, ...] = ()) -> bool:
    """Whether Django's or psycopg's error says that PostgreSQL cannot be used for now."""
    raw = error if isinstance(error, psycopg.Error) else error.__cause__
    if not isinstance(raw, psycopg.Error):
        return False
    if raw.sqlstate is None:
        return isinstance(raw, psycopg.OperationalError)
    return raw.sqlstate.startswith(_OUTAGES + also)


@contextmanager
def own_queries() -> Iterator[None]:
    """Wrap the queries that djbus makes for a running job, for `is_own_trouble` to know them."""
    try:
        yield
    except Exception as error:
        if isinstance(error, NotMigrated) or is_outage(error, _CONTENTION):
            setattr(error, _MARK, True)
        raise


def is_own_trouble(error: BaseException) -> bool:
    """Django raises an error of its own from the one that psycopg raised."""
    is_wrapped = isinstance(error, Error) and error.__cause__ is not None
    return _MARK in vars(error) or (is_wrapped and _MARK in vars(error.__cause__))


def lost_a_subprocess(error: BaseException) -> bool:
    """Whether a stop signal ended a subprocess that the error names, or that its frames hold."""
    for one in _with_causes(error):
        if isinstance(one, BrokenExecutor):
            return True
        frames = traceback.walk_tb(one.__traceback__)
        held = [value for frame, _ in frames for value in list(frame.f_locals.values())]
        if any(_exit_status(value) in _STOPPED for value in (one, *held)):
            return True
    return False


def _exit_status(value: object) -> object:
    """Only the standard library's objects are asked, since another's attribute may run code."""
    for kind in type(value).__mro__:
        if kind.__module__ in ("subprocess", "asyncio.subprocess"):
            return getattr(value, "returncode", None)
    return None


def _with_causes(error: BaseException) -> Iterator[BaseException]:
    waiting: list[BaseException | None] = [error]
    seen = set()
    while waiting:
        if (one := waiting.pop()) is not None and id(one) not in seen:
            seen.add(id(one))
            yield one
            waiting += [one.__cause__, one.__context__]
            waiting += one.exceptions if isinstance(one, BaseExceptionGroup) else ()
