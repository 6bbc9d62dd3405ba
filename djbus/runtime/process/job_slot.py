"""A worker's place for one running job, through which that job can be interrupted.

An exception that is thrown into a thread lands wherever that thread happens to be. So it is
thrown only while the thread is inside the task's function, and a thread that is leaving it waits
for a throw that is under way. A job that nobody disturbs takes no lock.
"""

import asyncio
import contextlib
import ctypes
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any

import psycopg
from asgiref.sync import async_to_sync

from djbus.exceptions import StoppedOnRequest
from djbus.runtime.process.connections import ThreadConnections
from djbus.runtime.process.shared_state import SharedState, stamp
from djbus.store.claims import Claim


class Interrupted(BaseException):
    """Thrown into a task that has timed out or was cancelled. `except Exception` lets it pass."""


class JobSlot:
    def __init__(self, board: SharedState, slot: int) -> None:
        self.board, self.slot = board, slot
        # Set while the task's function runs.
        self.claim: Claim | None = None
        self.thread = 0
        # Of the threads that are working for the job.
        self._connections: set[ThreadConnections] = set()
        self._canceller: threading.Thread | None = None
        # For an async task, with the thread of its event loop.
        self.coroutine: asyncio.Task[Any] | None = None
        self.loop_thread = 0
        # What the attempt ends with, once it has been interrupted.
        self.verdict: Exception | None = None
        self._is_async = self._aiming = False
        self._cancelled = board.cancelled

    def take(self, connections: set[ThreadConnections]) -> None:
        """Called by the thread that is to run its jobs."""
        self.thread, self._connections = threading.get_ident(), connections
        self.board.threads[self.slot] = self.thread & (2**63 - 1)

    def call(
        self,
        claim: Claim,
        timeout: float | None,
        function: Callable[..., Any],
        args: Any,
        kwargs: Any,
    ) -> Any:
        if timeout is not None:
            self._start_clock(timeout)
        try:
            try:
                self.claim = claim
                value = function(*args, **kwargs)
            finally:
                self.claim = None
                if self._aiming or self.verdict:
                    self._await_throw()
        except BaseException:
            self.claim = None
            self.await_cancel()
            self._leave(claim)
            raise
        if timeout is not None or self.verdict or self._cancelled[self.slot]:
            self.await_cancel()
            self._leave(claim)
        return value

    def call_async(
        self, claim: Claim, timeout: float | None, work: Coroutine[Any, Any, Any]
    ) -> Any:
        """`call`, for a coroutine on an event loop of its own."""
        self._is_async = True
        try:
            return self.call(claim, timeout, async_to_sync(self.follow), [work], {})
        finally:
            self._is_async = False

    async def await_call(
        self, claim: Claim, timeout: float | None, work: Coroutine[Any, Any, Any]
    ) -> Any:
        """`call`, on the worker's own event loop. `work` passes the task to `follow`."""
        if timeout is not None:
            self._start_clock(timeout)
        self._is_async = True
        self.claim = claim
        try:
            return await work
        finally:
            self.claim = None
            self._await_throw()
            self._is_async = False
            self._leave(claim)

    async def follow(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Wraps an async task, which is interrupted by cancelling it."""
        self.loop_thread, self.coroutine = threading.get_ident(), asyncio.current_task()
        try:
            if self.verdict is not None:
                # It was interrupted before there was anything to cancel.
                work.close()
                return None
            return await work
        finally:
            self.coroutine = None

    def interrupt(self, claim: Claim, verdict: Exception) -> bool:
        """From another thread. False if the job has left its function."""
        self._aiming = True
        try:
            if self.claim is not claim or self.verdict is not None:
                return False
            self.verdict = verdict
            if not self._is_async:
                exception = ctypes.py_object(Interrupted)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.thread), exception)
            elif (task := self.coroutine) is not None:
                with contextlib.suppress(RuntimeError):
                    task.get_loop().call_soon_threadsafe(task.cancel)
            if queries := [raw for one in self._connections.copy() for raw in one.condemn()]:
                canceller = threading.Thread(target=_cancel, args=(queries,), daemon=True)
                canceller.start()
                self._canceller = canceller
            return True
        finally:
            self._aiming = False

    def await_cancel(self) -> None:
        """Before a thread reuses or closes a connection, which would misdirect or stop a cancel."""
        self._await_throw()
        if canceller := self._canceller:
            canceller.join()

    def _start_clock(self, timeout: float) -> None:
        self.board.timeouts[self.slot] = stamp(timeout)
        self.board.deadlines[self.slot] = stamp(time.monotonic() + timeout)

    def _await_throw(self) -> None:
        """Entering a function is a point at which Python raises what was thrown."""
        while self._aiming:
            time.sleep(0)
        _land()

    def _leave(self, claim: Claim) -> None:
        verdict, self.verdict = self.verdict, None
        was_cancelled = self._cancelled[self.slot] == claim.id
        self.board.deadlines[self.slot] = self._cancelled[self.slot] = 0
        if was_cancelled:
            raise StoppedOnRequest("The job was cancelled.") from None
        if verdict is not None:
            raise verdict from None


def _land() -> None:
    return


def _cancel(connections: list[psycopg.Connection[Any]]) -> None:
    for connection in connections:
        with contextlib.suppress(psycopg.Error):
            connection.cancel_safe(timeout=5)
