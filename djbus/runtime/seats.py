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

from djbus.exceptions import StoppedOnRequest
from djbus.runtime.board import Board, stamp
from djbus.runtime.connections import ThreadConnections
from djbus.store.claims import Claim


class Interrupted(BaseException):
    """Thrown into a task that has timed out or was cancelled. `except Exception` lets it pass."""


class Seat:
    def __init__(self, board: Board, slot: int) -> None:
        self.board, self.slot = board, slot
        # Set while the task's function runs.
        self.claim: Claim | None = None
        self.timeout: float | None = None
        # Of the thread that runs the function or, for a coroutine, its latest sync call.
        self.thread = 0
        self.connections: ThreadConnections | None = None
        self.coroutine: asyncio.Task[Any] | None = None
        # What the attempt ends with, once it has been interrupted.
        self.verdict: Exception | None = None
        self._is_async = self._aiming = False
        self._cancelled = board.cancelled

    def take(self, connections: ThreadConnections) -> None:
        """Called by the thread that is to run its jobs."""
        self.thread, self.connections = threading.get_ident(), connections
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
            self._leave(claim)
            raise
        if timeout is not None or self.verdict or self._cancelled[self.slot]:
            self._leave(claim)
        return value

    async def follow(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Wraps an async task, which is interrupted by cancelling it."""
        self.coroutine, self._is_async = asyncio.current_task(), True
        try:
            return await work
        finally:
            self.coroutine = None

    async def await_call(
        self, claim: Claim, timeout: float | None, work: Coroutine[Any, Any, Any]
    ) -> Any:
        """`call`, for a coroutine on the worker's own event loop."""
        if timeout is not None:
            self._start_clock(timeout)
        self.claim, self._is_async = claim, True
        try:
            return await work
        finally:
            self.claim = None
            self._await_throw()
            self._leave(claim)

    def interrupt(self, claim: Claim, verdict: Exception) -> bool:
        """From another thread. False if the job has left its function."""
        self._aiming = True
        try:
            if self.claim is not claim or self.verdict is not None:
                return False
            self.verdict, task = verdict, self.coroutine
            if not self._is_async:
                exception = ctypes.py_object(Interrupted)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.thread), exception)
            elif task is not None:
                with contextlib.suppress(RuntimeError):
                    task.get_loop().call_soon_threadsafe(task.cancel)
            if queries := self.connections.condemn() if self.connections else []:
                threading.Thread(target=_cancel, args=(queries,), daemon=True).start()
            return True
        finally:
            self._aiming = False

    def _start_clock(self, timeout: float) -> None:
        self.timeout = timeout
        self.board.deadlines[self.slot] = stamp(time.monotonic() + timeout)

    def _await_throw(self) -> None:
        """Entering a function is a point at which Python raises what was thrown."""
        while self._aiming:
            time.sleep(0)
        _land()

    def _leave(self, claim: Claim) -> None:
        while self._aiming:
            time.sleep(0)
        verdict, self.verdict, self._is_async = self.verdict, None, False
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
