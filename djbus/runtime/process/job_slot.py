"""A worker's place for one running job, through which that job can be interrupted.

An exception that is thrown into a thread lands wherever that thread happens to be. So it is
thrown only while the thread is inside the project's code, and a thread that is leaving it waits
for a throw that is under way. A job that nobody disturbs takes no lock.
"""

import asyncio
import contextlib
import ctypes
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

import psycopg
from asgiref.sync import async_to_sync

from djbus.exceptions import StoppedOnRequest
from djbus.runtime.cleanup.connections import ThreadConnections
from djbus.runtime.process.shared_state import SharedState, stamp
from djbus.store.claims import Claim
from djbus.tasks.execution.slot import CLEANUP


class Interrupted(BaseException):
    """Thrown into a task that has timed out or was cancelled. `except Exception` lets it pass."""


class JobSlot:
    def __init__(self, shared: SharedState, index: int) -> None:
        self.shared, self.index = shared, index
        # Set while the project's code runs: the task, its import, middleware, receivers or hooks.
        self.claim: Claim | None = None
        self.thread = 0
        # The connections of the threads that are working for the job.
        self._connections: set[ThreadConnections] = set()
        self._canceller: threading.Thread | None = None
        # Set for an async task: its asyncio task, and the thread of its event loop.
        self.coroutine: asyncio.Task[Any] | None = None
        self.loop_thread = 0
        # The error that the attempt ends with, once it has been interrupted.
        self.interruption: Exception | None = None
        self._is_async = self._interrupting = False
        self._cancelled, self._deadlines = shared.cancelled, shared.deadlines

    def attach(self, connections: set[ThreadConnections]) -> None:
        """Make the calling thread the one that runs this slot's jobs."""
        self.thread, self._connections = threading.get_ident(), connections
        self.shared.threads[self.index] = self.thread & (2**63 - 1)

    def limit(self, timeout: float | None) -> None:
        """Give the job this long from now, for all of its calls together."""
        if timeout is None:
            self._deadlines[self.index] = 0
        else:
            self.shared.timeouts[self.index] = stamp(timeout)
            self._deadlines[self.index] = stamp(time.monotonic() + timeout)

    def pause(self) -> Callable[[], None]:
        """Stop the job's clock for a wait that is not its fault. The result starts it again."""
        deadline, since = self._deadlines[self.index], time.monotonic()
        self._deadlines[self.index] = 0

        def resume() -> None:
            self._deadlines[self.index] = deadline and deadline + stamp(time.monotonic() - since)

        return resume

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        resume = self.pause()
        try:
            yield
        finally:
            resume()

    def release(self) -> None:
        self._deadlines[self.index] = 0

    def call(self, claim: Claim, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        try:
            try:
                self.claim = claim
                value = function(*args, **kwargs)
            finally:
                self.claim = None
                if self._interrupting or self.interruption:
                    self._await_throw()
        except BaseException:
            self.claim = None
            self.await_cancel()
            self._finish(claim)
            raise
        if self.interruption or self._cancelled[self.index]:
            self.await_cancel()
            self._finish(claim)
        return value

    def call_async(self, claim: Claim, work: Coroutine[Any, Any, Any]) -> Any:
        """`call`, for a coroutine on an event loop of its own."""
        self._is_async = True
        try:
            return self.call(claim, async_to_sync(self.run_coroutine), [work], {})
        finally:
            self._is_async = False

    async def await_call(self, claim: Claim, work: Coroutine[Any, Any, Any]) -> Any:
        """`call`, on the worker's own event loop. `work` passes the task to `run_coroutine`."""
        self._is_async = True
        self.claim = claim
        try:
            return await work
        finally:
            self.claim = None
            self._await_throw()
            self._is_async = False
            self._finish(claim)

    async def run_coroutine(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Wraps an async task, which is interrupted by cancelling it."""
        self.loop_thread, self.coroutine = threading.get_ident(), asyncio.current_task()
        try:
            if self.interruption is not None:
                # It was interrupted before there was anything to cancel.
                work.close()
                return None
            return await work
        finally:
            self.coroutine = None

    def interrupt(self, claim: Claim, interruption: Exception) -> bool:
        """Interrupt the job from another thread. False if its function has already returned."""
        self._interrupting = True
        try:
            if self.claim is not claim or self.interruption is not None:
                return False
            self.interruption = interruption
            if not self._is_async:
                exception = ctypes.py_object(Interrupted)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.thread), exception)
            elif (task := self.coroutine) is not None:
                with contextlib.suppress(RuntimeError):
                    task.get_loop().call_soon_threadsafe(task.cancel)
            if queries := [
                raw for one in self._connections.copy() for raw in one.mark_for_cancel()
            ]:
                canceller = threading.Thread(target=_cancel, args=(queries,), daemon=True)
                canceller.start()
                self._canceller = canceller
            return True
        finally:
            self._interrupting = False

    def await_cancel(self) -> None:
        """Wait for a query's cancellation, which could otherwise hit the connection's next user."""
        self._await_throw()
        if canceller := self._canceller:
            canceller.join()

    def _await_throw(self) -> None:
        """Make an exception that is being thrown into this thread land here, and not later."""
        while self._interrupting:
            time.sleep(0)
        _raise_pending()

    def _finish(self, claim: Claim) -> None:
        interruption, self.interruption = self.interruption, None
        was_cancelled = self._cancelled[self.index] == claim.id
        self._cancelled[self.index] = 0
        if interruption is not None and self._deadlines[self.index]:
            self._deadlines[self.index] = stamp(time.monotonic() + CLEANUP)
        if was_cancelled:
            raise StoppedOnRequest("The job was cancelled.") from None
        if interruption is not None:
            raise interruption from None


def _raise_pending() -> None:
    """Python raises an exception that was thrown into a thread as it enters a function."""


def _cancel(connections: list[psycopg.Connection[Any]]) -> None:
    for connection in connections:
        with contextlib.suppress(psycopg.Error):
            connection.cancel_safe(timeout=5)
