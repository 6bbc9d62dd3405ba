"""A worker's event loop, for a group that has `coroutines`.

Beside the loop are two sets of `threads` threads, which bound its database connections: one runs
sync tasks, and the other whatever coroutines pass to `sync_to_async`, the ORM included.
"""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any

from asgiref.sync import SyncToAsync, _restore_context

from djbus.runtime.process.connections import ThreadConnections
from djbus.runtime.process.job_slot import JobSlot
from djbus.runtime.process.shared_state import SharedState
from djbus.runtime.process.waker import Waker
from djbus.runtime.worker.sync_threads import Calls, SyncThreads, calls_of_job
from djbus.runtime.worker.thread_pool import Runner, ThreadPool, give_up, unstarted
from djbus.store.claims import Claim
from djbus.tasks.execution.executor import Executor
from djbus.tasks.execution.reports import Report
from djbus.tasks.execution.retry_policy import CRASHES_BEFORE_ISOLATION

# A sync task that has found no thread for this long goes back, where a pause can hold it.
_THREAD_PATIENCE = 2.0
_LOOK_EVERY = 0.2


class AsyncPool(ThreadPool):
    def __init__(
        self, board: SharedState, bell: Waker, executor: Executor, run_alone: Runner, threads: int
    ) -> None:
        super().__init__(board, bell, executor, run_alone)
        self.loop = asyncio.new_event_loop()
        self._free = self.seats[::-1]
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_async: dict[str, bool] = {}
        self._for_sync_tasks = SyncThreads(threads, "djbus-sync")
        self._for_calls = [SyncThreads(1, f"djbus-calls-{n + 1}") for n in range(threads)]
        self.loop.set_default_executor(SyncThreads(None, "djbus-default"))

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

    async def _attend(self, claim: Claim, seat: JobSlot) -> None:
        try:
            threads = self._for_calls[seat.slot % len(self._for_calls)]
            if not (is_async := self._is_async.get(claim.task)) and is_async is None:
                # Importing the task may take long, or query.
                is_async = await self.loop.run_in_executor(None, self._executor.is_async, claim)
                self._is_async.update({} if is_async is None else {claim.task: is_async})
            if is_async and claim.crashes < CRASHES_BEFORE_ISOLATION:
                report = await self._run_async(claim, seat, threads)
            else:
                report = await self._run_on_thread(claim, seat)
            self._board.running[seat.slot] = 0
            self._free.append(seat)
            self._hand_in(report)
            self._seat_reserved()
        except BaseException:  # noqa: BLE001
            give_up()

    async def _run_on_thread(self, claim: Claim, seat: JobSlot) -> Report:
        board = self._board
        # So it can be cancelled while it waits, and is not blamed for a crash.
        board.running[seat.slot] = -claim.id
        # A rate limit has counted its start already.
        patience = _LOOK_EVERY if "rate:" in (claim.keys or "") else _THREAD_PATIENCE
        start_by = monotonic() + patience
        run = self._for_sync_tasks.submit(self._run_sync, claim, seat)
        ending = asyncio.wrap_future(run)
        while not (run.running() or run.done()):
            if (monotonic() > start_by or self._is_unwanted(claim, seat)) and run.cancel():
                return unstarted(claim)
            await asyncio.wait([ending], timeout=_LOOK_EVERY)
        return await ending

    def _is_unwanted(self, claim: Claim, seat: JobSlot) -> bool:
        board = self._board
        return bool(board.draining or board.quiet) or board.cancelled[seat.slot] == claim.id

    def _run_sync(self, claim: Claim, seat: JobSlot) -> Report:
        if self._is_unwanted(claim, seat):
            return unstarted(claim)
        if claim.crashes >= CRASHES_BEFORE_ISOLATION:
            return self._run_alone(claim, seat)
        seat.take({connections := ThreadConnections.of_this_thread()})
        self._board.running[seat.slot] = claim.id
        report = self._executor.run(claim, seat)
        self._board.running[seat.slot] = 0
        connections.release(claim.id)
        return report

    async def _run_async(self, claim: Claim, seat: JobSlot, threads: SyncThreads) -> Report:
        """Middleware and receivers may query, so they run on a thread, in the job's context."""
        context, steps, calls = contextvars.Context(), self._executor.steps(claim), Calls(seat)
        context.run(calls_of_job.set, calls)
        context.run(SyncToAsync.thread_sensitive_context.set, threads.key)
        needs_thread = self._executor.runs_hooks

        async def step(advance: Callable[[Any], Any], given: object) -> Any:
            if not needs_thread:
                return context.run(_next, advance, given)
            stage = await self.loop.run_in_executor(threads, context.run, _next, advance, given)
            context.run(_adopt_locals)
            return stage

        seat.take(calls.connections)
        self._board.running[seat.slot] = claim.id
        stage = await step(steps.send, None)
        if not isinstance(stage, Report):
            work, timeout = stage
            try:
                value = await seat.await_call(
                    claim, timeout, self._spawn(work, context, calls, threads)
                )
            except BaseException as error:  # noqa: BLE001
                stage = await step(steps.throw, error)
            else:
                stage = await step(steps.send, value)
        report: Report = stage
        return report

    async def _spawn(
        self, work: Any, context: contextvars.Context, calls: Calls, threads: SyncThreads
    ) -> Any:
        async def guarded() -> tuple[Any, BaseException | None]:
            try:
                return await calls.seat.follow(work), None
            except BaseException as error:  # noqa: BLE001
                return None, error

        value, error = await self.loop.create_task(guarded(), context=context)
        is_reinforced = False
        # Cancelling a coroutine does not stop the sync call that it was waiting for.
        while calls.futures and calls.seat.verdict:
            await asyncio.sleep(_LOOK_EVERY / 4)
            if self._board.draining and calls.futures and not is_reinforced:
                is_reinforced = True
                threads.reinforce()
        if error is not None:
            raise error
        return value


def _adopt_locals() -> None:
    """asgiref shows a `Local`, such as Django's time zone, only to the thread that owns it."""
    _restore_context(contextvars.copy_context())


def _next(advance: Callable[[Any], Any], given: object) -> Any:
    _adopt_locals()
    try:
        return advance(given)
    except StopIteration as end:
        return end.value
