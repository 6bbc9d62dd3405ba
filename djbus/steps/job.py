"""`djbus.current_job()`, with the methods that take steps."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from asgiref.sync import iscoroutinefunction, sync_to_async
from django.db import transaction
from django.db.models import Manager, QuerySet

from djbus import conf
from djbus.exceptions import NoCurrentJob, StepError
from djbus.steps import backfill, children, functions, sources, unstored, waits
from djbus.steps.log import Entry, StepLog, last_taken, pack, require_function
from djbus.store.claims import Claim
from djbus.store.steps import Wait
from djbus.tasks.bulk import JobSpec
from djbus.tasks.execution import current_job as base
from djbus.tasks.execution.suspension import Suspended
from djbus.tasks.options import Duration
from djbus.tasks.serialization.tags import Event

P = ParamSpec("P")
T = TypeVar("T")
_REQUIRED: Any = object()
_Work = Callable[[StepLog, Entry], Any]


class CurrentJob(base.RunningJobInfo):
    """What `djbus.current_job()` gives."""

    __slots__ = ()

    def step(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run the function once for this job: `payment = job.step("charge", charge, order_id)`.

        Its result is stored, and every later run of the job gets that in place of a call.
        """
        require_function(name, function)
        call = partial(function, *args, **kwargs)
        if not self._stores_steps():
            return pack(name, functions.settled(call()))[1]  # type: ignore[no-any-return]
        return self._take("step", name, partial(functions.run, call=call))  # type: ignore[no-any-return]

    def atomic_step(
        self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`step`, in a transaction that also holds its record: its writes happen exactly once."""
        require_function(name, function)
        call = partial(function, *args, **kwargs)
        if not self._stores_steps():
            with transaction.atomic(conf.current().database):
                return self.step(name, call)
        return self._take("step", name, partial(functions.run_atomic, call=call))  # type: ignore[no-any-return]

    def sleep(self, name: str, until: Duration | datetime) -> None:
        """Give up the thread for a duration, or until a time: `job.sleep("cool off", "3d")`."""
        end = waits.read_end("The duration of sleep()", until)
        if self._stores_steps():
            self._take("sleep", name, partial(waits.sleep, end=end))

    @overload
    def receive(self, *topics: str, timeout: None = None, name: str | None = None) -> Event: ...
    @overload
    def receive(
        self, *topics: str, timeout: Duration | datetime | None, name: str | None = None
    ) -> Event | None: ...
    def receive(self, *topics: str, timeout: Any = None, name: str | None = None) -> Any:
        """Wait for an event on one of these topics: `job.receive("orders.7.paid", timeout="7d")`.

        It gives None at the timeout. The step is named after its topics, unless it has a `name`.
        """
        return self._take("receive", *self._receiving(topics, timeout, name))

    @overload
    def call(self, name: str, jobs: JobSpec) -> Any: ...
    @overload
    def call(self, name: str, jobs: Iterable[JobSpec]) -> list[Any]: ...
    def call(self, name: str, jobs: JobSpec | Iterable[JobSpec]) -> Any:
        """Enqueue a child job once, and give its result: `job.call("pdf", djbus.job(render, 7))`.

        A list of jobs gives a list of results.
        """
        if self._stores_steps():
            results = self._take("call", name, _calling(name, jobs))
        else:
            results = [spec.enqueue().return_value for spec in children.read_jobs(name, jobs)]
        return _shaped(results, jobs)

    def each(
        self,
        name: str,
        rows: "QuerySet[Any, T] | Manager[Any] | Sequence[T]",
        function: Callable[[list[T]], object],
        *,
        size: int = 500,
        atomic: bool = True,
        pause: Duration = 0,
    ) -> int:
        """Give the function all the rows, a page at a time, and say how many it handled.

        job.each("slugs", Product.objects.filter(slug=""), fill_slugs)
        """
        require_function(name, function)
        options, source = backfill.Options.read(size, atomic, pause), sources.source_of(name, rows)
        if not self._stores_steps():
            return unstored.each(source, function, options)

        def walk(log: StepLog, entry: Entry) -> int:
            return backfill.Walk(log, entry, source, function, options).run()

        return int(self._take("each", name, walk))

    @overload
    async def astep(
        self, name: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    async def astep(
        self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    async def astep(
        self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        """`step`, for async code. A sync function runs on a thread."""
        require_function(name, function)

        async def call() -> Any:
            is_async = iscoroutinefunction(function)
            value = await (function if is_async else sync_to_async(_boxed(function)))(
                *args, **kwargs
            )
            if is_async:
                return value
            # A sync function, such as a lambda, may give a coroutine.
            return await value[0] if inspect.isawaitable(value[0]) else value[0]

        if not self._stores_steps():
            return pack(name, await call())[1]
        return await self._atake("step", name, partial(functions.run_async, call=call))

    async def aatomic_step(
        self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`atomic_step`, for async code. The function is sync, as Django's transactions are."""
        require_function(name, function)
        call = partial(function, *args, **kwargs)
        if not self._stores_steps():
            return await sync_to_async(self.atomic_step)(name, call)
        work = sync_to_async(partial(functions.run_atomic, call=call))
        return await self._atake("step", name, work)  # type: ignore[no-any-return]

    async def asleep(self, name: str, until: Duration | datetime) -> None:
        end = waits.read_end("The duration of sleep()", until)
        if self._stores_steps():
            await self._atake("sleep", name, sync_to_async(partial(waits.sleep, end=end)))

    @overload
    async def areceive(
        self, *topics: str, timeout: None = None, name: str | None = None
    ) -> Event: ...
    @overload
    async def areceive(
        self, *topics: str, timeout: Duration | datetime | None, name: str | None = None
    ) -> Event | None: ...
    async def areceive(self, *topics: str, timeout: Any = None, name: str | None = None) -> Any:
        name, work = self._receiving(topics, timeout, name)
        return await self._atake("receive", name, sync_to_async(work))

    @overload
    async def acall(self, name: str, jobs: JobSpec) -> Any: ...
    @overload
    async def acall(self, name: str, jobs: Iterable[JobSpec]) -> list[Any]: ...
    async def acall(self, name: str, jobs: JobSpec | Iterable[JobSpec]) -> Any:
        if not self._stores_steps():
            return await sync_to_async(lambda: self.call(name, jobs))()
        return _shaped(await self._atake("call", name, sync_to_async(_calling(name, jobs))), jobs)

    async def aeach(
        self,
        name: str,
        rows: "QuerySet[Any, T] | Manager[Any] | Sequence[T]",
        function: Callable[[list[T]], object],
        *,
        size: int = 500,
        atomic: bool = True,
        pause: Duration = 0,
    ) -> int:
        each = partial(self.each, size=size, atomic=atomic, pause=pause)
        return await sync_to_async(each)(name, rows, function)

    def _stores_steps(self) -> bool:
        """False on another backend, where a step is only a call."""
        if self._job.members:
            raise StepError(
                "A chunked task cannot take steps, as its items may be in other chunks when they "
                "run again. Enqueue a task with steps for each item that needs them."
            )
        return isinstance(self._job, Claim)

    def _receiving(
        self, topics: tuple[str, ...], timeout: object, name: str | None
    ) -> tuple[str, _Work]:
        awaited = waits.read_topics(topics)
        end = Wait() if timeout is None else waits.read_end("The timeout of receive()", timeout)
        if not self._stores_steps():
            unstored.receive()
        work = partial(waits.receive, awaited=awaited, end=end)
        return waits.name_of(awaited) if name is None else name, work

    def _take(self, kind: str, name: str, work: _Work) -> Any:
        assert isinstance(self._job, Claim)
        log = StepLog.of(self._job)
        identity = log.identify(kind, name)
        if not log.is_loaded:
            log.load()
        entry = log.find(identity)
        if entry.is_settled:
            return log.replay(entry)
        try:
            return work(log, entry)
        finally:
            last_taken.set((entry.number, time.monotonic()))

    async def _atake(self, kind: str, name: str, work: Callable[..., Awaitable[Any]]) -> Any:
        assert isinstance(self._job, Claim)
        log = StepLog.of(self._job)
        # Namesakes that run side by side are counted here, in the order of their calls.
        identity = log.identify(kind, name)
        if not log.is_loaded:
            await sync_to_async(log.load)()
        entry = log.find(identity)
        if entry.stored and entry.is_settled:
            if entry.stored.is_left_out:
                return await sync_to_async(log.replay)(entry)
            return log.replay(entry)
        ended = asyncio.get_running_loop().create_future()
        log.under_way.add(ended)
        try:
            try:
                return await work(log, entry)
            finally:
                last_taken.set((entry.number, time.monotonic()))
                log.under_way.discard(ended)
                ended.set_result(None)
        except Suspended:
            # The steps that run beside this one would lose their records once the job is suspended.
            if log.under_way:
                await asyncio.wait(log.under_way)
            raise


def _boxed(function: Callable[..., Any]) -> Callable[..., tuple[Any]]:
    return lambda *args, **kwargs: (function(*args, **kwargs),)


def _calling(name: str, jobs: JobSpec | Iterable[JobSpec]) -> _Work:
    return lambda log, entry: children.call(log, entry, children.read_jobs(name, jobs))


def _shaped(results: list[Any], jobs: object) -> Any:
    return results[0] if isinstance(jobs, JobSpec) and results else results


@overload
def current_job() -> CurrentJob: ...
@overload
def current_job(default: T) -> CurrentJob | T: ...
def current_job(default: Any = _REQUIRED) -> Any:
    """Give the running job: `if djbus.current_job().last_attempt: ...`.

    Outside a job it gives `default`, or raises NoCurrentJob if there is none.
    """
    if (job := base.running.get()) is not None:
        return CurrentJob(job)
    if default is _REQUIRED:
        raise NoCurrentJob(
            "current_job() was called outside a job. In a test, enqueue the task and call "
            "djbus.testing.drain(); in code that also runs outside jobs, use current_job(None)."
        )
    return default


base.job_class.register(CurrentJob)
