"""Timeouts for jobs that run in a test's own thread."""

import asyncio
import signal
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from asgiref.sync import async_to_sync

from djbus.store.claims import Claim
from djbus.tasks.execution.retry_policy import timeout_error
from djbus.tasks.execution.slot import CLEANUP


class _Interrupted(KeyboardInterrupt):
    """`except Exception` lets it pass, and psycopg cancels a running query for this class."""


class TimedSlot:
    def __init__(self) -> None:
        self._timeout, self._deadline = 0.0, 0.0

    def limit(self, timeout: float | None) -> None:
        self._timeout, self._deadline = timeout or 0.0, time.monotonic() + (timeout or 0.0)

    def release(self) -> None:
        self.limit(None)

    @contextmanager
    def paused(self) -> Iterator[None]:
        since = time.monotonic()
        try:
            yield
        finally:
            self._deadline += time.monotonic() - since

    def call(self, claim: Claim, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if not self._timeout:
            return function(*args, **kwargs)
        with suppress(_Interrupted), _alarm(self._time_left()):
            value = function(*args, **kwargs)
            if time.monotonic() < self._deadline:
                return value
        raise self._time_out()

    def call_async(self, claim: Claim, work: Coroutine[Any, Any, Any]) -> Any:
        return async_to_sync(self._await_in_time)(work)

    async def _await_in_time(self, work: Coroutine[Any, Any, Any]) -> Any:
        limit = asyncio.timeout(self._time_left() if self._timeout else None)
        try:
            async with limit:
                return await work
        except TimeoutError:
            if limit.expired():
                raise self._time_out() from None
            raise

    def _time_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0.001)

    def _time_out(self) -> Exception:
        self._deadline = time.monotonic() + CLEANUP
        return timeout_error(self._timeout, "")


def _interrupt(*_: object) -> NoReturn:
    raise _Interrupted


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    """Only the main thread on Unix can be interrupted. Elsewhere a late job fails as it returns."""
    if not hasattr(signal, "SIGALRM") or threading.current_thread() is not threading.main_thread():
        yield
        return
    # The test runner may have an alarm of its own, as pytest-timeout does.
    handler, began = signal.signal(signal.SIGALRM, _interrupt), time.monotonic()
    earlier, interval = signal.setitimer(signal.ITIMER_REAL, 0)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, handler)
        if earlier:
            left = max(earlier - (time.monotonic() - began), 0.001)
            signal.setitimer(signal.ITIMER_REAL, left, interval)
