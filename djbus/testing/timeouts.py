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


class _Interrupted(KeyboardInterrupt):
    """`except Exception` lets it pass, and psycopg cancels a running query for this class."""


class TimedSlot:
    def call(
        self,
        claim: Claim,
        timeout: float | None,
        function: Callable[..., Any],
        args: Any,
        kwargs: Any,
    ) -> Any:
        if timeout is None:
            return function(*args, **kwargs)
        deadline = time.monotonic() + timeout
        with suppress(_Interrupted), _alarm(timeout):
            value = function(*args, **kwargs)
            if time.monotonic() < deadline:
                return value
        raise timeout_error(timeout, "")

    def call_async(
        self, claim: Claim, timeout: float | None, work: Coroutine[Any, Any, Any]
    ) -> Any:
        return async_to_sync(_await_within)(timeout, work)


async def _await_within(timeout: float | None, work: Coroutine[Any, Any, Any]) -> Any:
    limit = asyncio.timeout(timeout)
    try:
        async with limit:
            return await work
    except TimeoutError:
        if timeout is not None and limit.expired():
            raise timeout_error(timeout, "") from None
        raise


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
