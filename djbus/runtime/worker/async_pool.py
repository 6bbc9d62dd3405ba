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
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, ParamSpec, TypeVar

from djbus import private_apis
from djbus.runtime.cleanup import thread_locals
from djbus.runtime.cleanup.connections import Belongings, ThreadConnections
from djbus.runtime.process.job_slot import JobSlot
from djbus.runtime.process.shared_state import SharedState
from djbus.runtime.process.sockets import Waker
from djbus.runtime.worker.thread_pool import Runner, ThreadPool, crash_worker, unstarted
from djbus.store.claims import Claim
from djbus.tasks.execution.executor import Executor
from djbus.tasks.execution.job_context import Contexts
from djbus.tasks.execution.reports import Report
from djbus.tasks.execution.retry_policy import CRASHES_BEFORE_ISOLATION
from djbus.tasks.logs import subtasks
from djbus.tasks.serialization.errors import release_locals

# A sync task that has found no thread for this long goes back, where a pause can hold it.
_LONGEST_THREAD_WAIT = 2.0
_CHECK_EVERY = 0.2

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class Calls:
    """The sync calls of one job that have not ended, and the connections of those that run."""

    slot: JobSlot
    futures: set[Future[Any]] = field(default_factory=set)
    connections: set[ThreadConnections] = field(default_factory=set)
    belongings: Belongings = field(default_factory=Belongings)
    has_added_thread: bool = False


calls_of_job = contextvars.ContextVar[Calls | None]("djbus_calls", default=None)


class SyncThreads(ThreadPoolExecutor):
    """A pool whose threads keep their Django connections, and clean them after every call."""

    def __init__(self, threads: int | None, name: str) -> None:
        super().__init__(threads, name, initializer=ThreadConnections)
        self.sync_context = private_apis.new_sync_context(self)

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        calls = calls_of_job.get()

        def call() -> T:
            connections = ThreadConnections.of_this_thread()
            if calls:
                calls.belongings.enter(connections)
                calls.connections.add(connections)
            try:
                # `run_in_executor` passes no context, and the thread's own outlives the job.
                return contextvars.copy_context().run(function, *args, **kwargs)
            finally:
                if calls:
                    calls.connections.discard(connections)
                    calls.slot.await_cancel()
                    calls.belongings.leave(connections)
                else:
                    connections.release()

        future = super().submit(call)
        if calls:
            calls.futures.add(future)
            future.add_done_callback(calls.futures.discard)
        return future


class AsyncPool(ThreadPool):
    def __init__(
        self, shared: SharedState, waker: Waker, executor: Executor, run_alone: Runner, threads: int
    ) -> None:
        super().__init__(shared, waker, executor, run_alone)
        self.loop = asyncio.new_event_loop()
        self.loop.set_task_factory(subtasks.create_task)
        self._free = self.slots[::-1]
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_async: dict[str, bool] = {}
        self._for_sync_tasks = SyncThreads(threads, "djbus-sync")
        self._contexts = Contexts(contextvars.Context())
        self._for_calls = [SyncThreads(1, f"djbus-calls-{n + 1}") for n in range(threads)]
        self.loop.set_default_executor(SyncThreads(None, "djbus-default"))

    def start(self) -> None:
        threading.Thread(target=self._run_loop, name="djbus-loop", daemon=True).start()

    def _run_loop(self) -> None:
        while True:
            # asyncio lets these two out of the loop, even when a task's subtask raised them.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()

    def _wake_threads(self, jobs: int) -> None:
        if jobs:
            self.loop.call_soon_threadsafe(self._start_reserved)

    def _start_reserved(self) -> None:
        with contextlib.suppress(IndexError):
            while self._free:
                claim, start_by = self.reserved.popleft()
                if monotonic() > start_by or self._shared.draining:
                    self.release_if_late(float("inf"))
                    self._finish(unstarted(claim))
                    continue
                job = self._run_job(claim, self._free.pop())
                self._tasks.add(task := self.loop.create_task(job, context=self._contexts.new()))
                task.add_done_callback(self._tasks.discard)

    async def _run_job(self, claim: Claim, slot: JobSlot) -> None:
        try:
            threads = self._for_calls[slot.index % len(self._for_calls)]
            if (is_async := self._is_async.get(claim.task)) is None:
                # Importing the task may take long, or query.
                is_async = await self.loop.run_in_executor(None, self._import, claim, slot)
                self._is_async.update({} if is_async is None else {claim.task: is_async})
            if is_async and claim.crashes < CRASHES_BEFORE_ISOLATION:
                self._record(report := await self._run_async(claim, slot, threads))
                if report.error is not None:
                    self._contexts.new().run(release_locals, report.error)
            else:
                report = await self._run_on_thread(claim, slot)
            self._shared.running[slot.index] = 0
            self._free.append(slot)
            # Jobs that run side by side share the loop's thread, and so its locals.
            if len(self._free) == len(self.slots):
                thread_locals.clear()
            self._finish(report)
            self._start_reserved()
        except BaseException:  # noqa: BLE001
            crash_worker()

    def _import(self, claim: Claim, slot: JobSlot) -> bool | None:
        slot.attach({ThreadConnections.of_this_thread()})
        self._shared.running[slot.index] = claim.id
        return self._executor.is_async(claim, slot)

    async def _run_on_thread(self, claim: Claim, slot: JobSlot) -> Report:
        shared = self._shared
        # A negated id lets the job be cancelled while it waits, without blame for a crash.
        shared.running[slot.index] = -claim.id
        # A rate limit has counted this job's start already, so the job may not start much later.
        longest_wait = _CHECK_EVERY if "rate:" in (claim.keys or "") else _LONGEST_THREAD_WAIT
        start_by = monotonic() + longest_wait
        run = self._for_sync_tasks.submit(self._run_sync, claim, slot)
        ending = asyncio.wrap_future(run)
        while not (run.running() or run.done()):
            if (monotonic() > start_by or self._must_not_start(claim, slot)) and run.cancel():
                return unstarted(claim)
            await asyncio.wait([ending], timeout=_CHECK_EVERY)
        return await ending

    def _must_not_start(self, claim: Claim, slot: JobSlot) -> bool:
        shared = self._shared
        return bool(shared.draining or shared.quiet) or shared.cancelled[slot.index] == claim.id

    def _run_sync(self, claim: Claim, slot: JobSlot) -> Report:
        if self._must_not_start(claim, slot):
            return unstarted(claim)
        if claim.crashes >= CRASHES_BEFORE_ISOLATION:
            self._record(report := self._run_alone(claim, slot))
            return report
        slot.attach({connections := ThreadConnections.of_this_thread()})
        self._shared.running[slot.index] = claim.id
        new_context = Contexts.of_this_thread().new
        report = new_context().run(self._executor.run, claim, slot)
        self._record(report)
        self._shared.running[slot.index] = 0
        if report.error is not None:
            new_context().run(release_locals, report.error)
        connections.release(claim.id)
        return report

    async def _run_async(self, claim: Claim, slot: JobSlot, threads: SyncThreads) -> Report:
        """Middleware and receivers may query, so they run on a thread, in the job's context."""
        context, steps, calls = self._contexts.new(), self._executor.steps(claim, slot), Calls(slot)
        context.run(calls_of_job.set, calls)
        context.run(private_apis.enter_sync_context, threads.sync_context)
        needs_thread = self._executor.may_query(claim)

        calls_of_job.set(calls if needs_thread else None)

        async def step(advance: Callable[[Any], Any], given: object) -> Any:
            if not needs_thread:
                return context.run(_next, advance, given)
            # Other jobs share the thread, so the wait for it is not this job's time.
            resume = slot.pause()

            def on_thread() -> Any:
                slot.attach(calls.connections)
                resume()
                return context.run(_next, advance, given)

            ending = self.loop.run_in_executor(threads, on_thread)
            while not ending.done():
                await asyncio.wait([ending], timeout=_CHECK_EVERY)
                self._get_past_stuck_call(calls, threads)
            stage = ending.result()
            context.run(private_apis.adopt_locals)
            return stage

        slot.attach(calls.connections)
        self._shared.running[slot.index] = claim.id
        stage = await step(steps.send, None)
        if not isinstance(stage, Report):
            try:
                value = await slot.await_call(claim, self._spawn(stage, context, calls, threads))
            except BaseException as error:  # noqa: BLE001
                stage = await step(steps.throw, error)
            else:
                stage = await step(steps.send, value)
        calls.belongings.close()
        report: Report = stage
        return report

    async def _spawn(
        self, work: Any, context: contextvars.Context, calls: Calls, threads: SyncThreads
    ) -> Any:
        async def guarded() -> tuple[Any, BaseException | None]:
            try:
                return await calls.slot.run_coroutine(work), None
            except BaseException as error:  # noqa: BLE001
                return None, error

        value, error = await self.loop.create_task(guarded(), context=context)
        # Cancelling a coroutine does not stop the sync call that it was waiting for.
        while calls.futures and calls.slot.interruption:
            await asyncio.sleep(_CHECK_EVERY / 4)
            self._get_past_stuck_call(calls, threads)
        if error is not None:
            raise error
        return value

    def _get_past_stuck_call(self, calls: Calls, threads: SyncThreads) -> None:
        """Add a thread once a job's is stuck, so that the calls behind it are able to end."""
        is_stuck = self._shared.draining and calls.futures and calls.slot.interruption
        if is_stuck and not calls.has_added_thread:
            calls.has_added_thread = True
            private_apis.add_thread(threads)


def _next(advance: Callable[[Any], Any], given: object) -> Any:
    private_apis.adopt_locals()
    try:
        return advance(given)
    except StopIteration as end:
        return end.value
