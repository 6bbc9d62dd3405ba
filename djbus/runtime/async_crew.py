"""A worker's event loop, for a group that has `coroutines`.

Beside the loop are two sets of `threads` threads, which bound its database connections: one runs
sync tasks, and the other whatever coroutines pass to `sync_to_async`, the ORM included.
"""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from time import monotonic
from typing import Any, ParamSpec, TypeVar

from asgiref.sync import SyncToAsync, ThreadSensitiveContext

from djbus.runtime.bell import Bell
from djbus.runtime.board import Board
from djbus.runtime.connections import ThreadConnections
from djbus.runtime.crew import Crew, Runner, give_up, unstarted
from djbus.runtime.seats import Seat
from djbus.store.claims import Claim
from djbus.tasks.executor import Executor
from djbus.tasks.reports import Report
from djbus.tasks.verdicts import CRASHES_BEFORE_ISOLATION

P = ParamSpec("P")
T = TypeVar("T")

# The seat of the job that is running, and those of its sync calls that have not ended.
_job: contextvars.ContextVar[tuple[Seat, set[Future[Any]]]] = contextvars.ContextVar("djbus_seat")


class _Threads(ThreadPoolExecutor):
    """Each keeps its Django connections, and tidies them after every call."""

    def __init__(self, threads: int, name: str) -> None:
        super().__init__(threads, name)
        self._own = threading.local()
        # asgiref finds the executor for thread-sensitive calls by such an object.
        self.key = ThreadSensitiveContext()
        SyncToAsync.context_to_thread_executor[self.key] = self

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        seat, calls = _job.get((None, set()))

        def call() -> T:
            if not hasattr(self._own, "connections"):
                self._own.connections = ThreadConnections()
            if seat:
                seat.take(self._own.connections)
            try:
                return function(*args, **kwargs)
            finally:
                if seat:
                    seat.connections = None
                self._own.connections.release()

        calls.add(future := super().submit(call))
        future.add_done_callback(calls.discard)
        return future


class AsyncCrew(Crew):
    def __init__(
        self, board: Board, bell: Bell, executor: Executor, run_alone: Runner, threads: int
    ) -> None:
        super().__init__(board, bell, executor, run_alone)
        self.loop = asyncio.new_event_loop()
        self._free = self.seats[::-1]
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_async: dict[str, bool] = {}
        self._for_sync_tasks = _Threads(threads, "djbus-sync")
        self._for_calls = [_Threads(1, f"djbus-calls-{n + 1}") for n in range(threads)]

    def start(self) -> None:
        threading.Thread(target=self._turn, name="djbus-loop", daemon=True).start()

    def _turn(self) -> None:
        while True:
            # asyncio lets these two out of the loop, even when a task's subtask raised them.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()

    def _rouse(self, jobs: int) -> None:
        if jobs:
            self.loop.call_soon_threadsafe(self._seat_reserved)

    def _seat_reserved(self) -> None:
        with contextlib.suppress(IndexError):
            while self._free:
                claim, start_by = self.reserved.popleft()
                if monotonic() > start_by or self._board.draining:
                    self.recall(float("inf"))
                    self._hand_in(unstarted(claim))
                    continue
                attendance = self._attend(claim, self._free.pop())
                self._tasks.add(
                    task := self.loop.create_task(attendance, context=contextvars.Context())
                )
                task.add_done_callback(self._tasks.discard)

    async def _attend(self, claim: Claim, seat: Seat) -> None:
        try:
            threads = self._for_calls[seat.slot % len(self._for_calls)]
            if not (is_async := self._is_async.get(claim.task)) and is_async is None:
                # Importing the task may take long, or query.
                is_async = await self.loop.run_in_executor(threads, self._executor.is_async, claim)
                self._is_async.update({} if is_async is None else {claim.task: is_async})
            if is_async and claim.crashes < CRASHES_BEFORE_ISOLATION:
                report = await self._run_async(claim, seat, threads)
            else:
                report = await self.loop.run_in_executor(
                    self._for_sync_tasks, self._run_sync, claim, seat
                )
            self._free.append(seat)
            self._hand_in(report)
            self._seat_reserved()
        except BaseException:  # noqa: BLE001
            give_up()

    def _run_sync(self, claim: Claim, seat: Seat) -> Report:
        if self._board.draining:
            return unstarted(claim)
        if claim.crashes >= CRASHES_BEFORE_ISOLATION:
            return self._run_alone(claim, seat)
        seat.take(ThreadConnections.of_this_thread())
        self._board.running[seat.slot] = claim.id
        report = self._executor.run(claim, seat)
        self._board.running[seat.slot], seat.connections = 0, None
        return report

    async def _run_async(self, claim: Claim, seat: Seat, threads: _Threads) -> Report:
        """Middleware and receivers may query, so they run on a thread, in the job's context."""
        context, steps = contextvars.Context(), self._executor.steps(claim)
        calls: set[Future[Any]] = set()
        context.run(_job.set, (seat, calls))
        context.run(SyncToAsync.thread_sensitive_context.set, threads.key)
        needs_thread = self._executor.runs_hooks

        async def step(advance: Callable[[Any], Any], given: object) -> Any:
            if needs_thread:
                return await self.loop.run_in_executor(threads, context.run, _next, advance, given)
            return context.run(_next, advance, given)

        self._board.running[seat.slot] = claim.id
        self._board.threads[seat.slot] = threading.get_ident() & (2**63 - 1)
        stage = await step(steps.send, None)
        if not isinstance(stage, Report):
            work, timeout = stage
            try:
                value = await seat.await_call(
                    claim, timeout, self._spawn(seat, work, context, calls)
                )
            except BaseException as error:  # noqa: BLE001
                stage = await step(steps.throw, error)
            else:
                stage = await step(steps.send, value)
        self._board.running[seat.slot] = 0
        report: Report = stage
        return report

    async def _spawn(
        self, seat: Seat, work: Any, context: contextvars.Context, calls: set[Future[Any]]
    ) -> Any:
        async def guarded() -> tuple[Any, BaseException | None]:
            try:
                return await seat.follow(work), None
            except BaseException as error:  # noqa: BLE001
                return None, error

        value, error = await self.loop.create_task(guarded(), context=context)
        # Cancelling a coroutine does not stop the sync call that it was waiting for.
        while calls and seat.verdict:
            await asyncio.wait(map(asyncio.wrap_future, calls.copy()))
        if error is not None:
            raise error
        return value


def _next(advance: Callable[[Any], Any], given: object) -> Any:
    try:
        return advance(given)
    except StopIteration as end:
        return end.value
