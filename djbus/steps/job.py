"""`djbus.current_job()`, with the methods that take steps."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from asgiref.sync import sync_to_async
from django.db.models import Manager, QuerySet

from djbus.exceptions import NoCurrentJob, StepError
from djbus.steps import backfill, kinds, sources, waits
from djbus.steps.functions import require_function
from djbus.steps.log import StepLog
from djbus.store.claims import Claim
from djbus.tasks import calling
from djbus.tasks.bulk import JobSpec
from djbus.tasks.execution import current_job as base
from djbus.tasks.options import Duration
from djbus.tasks.serialization.tags import Event

P = ParamSpec("P")
T = TypeVar("T")
_REQUIRED: Any = object()


class CurrentJob(base.RunningJobInfo):
    """What `djbus.current_job()` gives."""

    __slots__ = ()

    def step(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run the function once for this job: `payment = job.step("charge", charge, order_id)`.

        Its result is stored, and every later run of the job gets that in place of a call.
        """
        require_function(name, function)
        return kinds.STEP.take(self._log(), name, partial(function, *args, **kwargs))  # type: ignore[no-any-return]

    def atomic_step(
        self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`step`, in a transaction that also holds its record: its writes happen exactly once."""
        require_function(name, function)
        return kinds.ATOMIC_STEP.take(self._log(), name, partial(function, *args, **kwargs))  # type: ignore[no-any-return]

    def sleep(self, name: str, until: Duration | datetime) -> None:
        """Give up the thread for a duration, or until a time: `job.sleep("cool off", "3d")`."""
        end = waits.read_end("The duration of sleep()", until)
        kinds.SLEEP.take(self._log(), name, end)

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
        return kinds.RECEIVE.take(self._log(), *waits.read_receive(topics, timeout, name))

    @overload
    def call(self, name: str, jobs: JobSpec) -> Any: ...
    @overload
    def call(self, name: str, jobs: Iterable[JobSpec]) -> list[Any]: ...
    def call(self, name: str, jobs: JobSpec | Iterable[JobSpec]) -> Any:
        """Enqueue a child job once, and give its result: `job.call("pdf", djbus.job(render, 7))`.

        A list of jobs gives a list of results.
        """
        return _shaped(kinds.CALL.take(self._log(), name, jobs), jobs)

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
        return int(kinds.EACH.take(self._log(), name, source, function, options))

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
        return await kinds.ASYNC_STEP.atake(self._log(), name, partial(function, *args, **kwargs))

    async def aatomic_step(
        self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`atomic_step`, for async code. The function is sync, as Django's transactions are."""
        require_function(name, function)
        call = partial(function, *args, **kwargs)
        return await kinds.ATOMIC_STEP.atake(self._log(), name, call)  # type: ignore[no-any-return]

    async def asleep(self, name: str, until: Duration | datetime) -> None:
        end = waits.read_end("The duration of sleep()", until)
        await kinds.SLEEP.atake(self._log(), name, end)

    @overload
    async def areceive(
        self, *topics: str, timeout: None = None, name: str | None = None
    ) -> Event: ...
    @overload
    async def areceive(
        self, *topics: str, timeout: Duration | datetime | None, name: str | None = None
    ) -> Event | None: ...
    async def areceive(self, *topics: str, timeout: Any = None, name: str | None = None) -> Any:
        return await kinds.RECEIVE.atake(self._log(), *waits.read_receive(topics, timeout, name))

    @overload
    async def acall(self, name: str, jobs: JobSpec) -> Any: ...
    @overload
    async def acall(self, name: str, jobs: Iterable[JobSpec]) -> list[Any]: ...
    async def acall(self, name: str, jobs: JobSpec | Iterable[JobSpec]) -> Any:
        return _shaped(await kinds.CALL.atake(self._log(), name, jobs), jobs)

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

    def _log(self) -> StepLog | None:
        """None on another backend, where a step is only a call."""
        if self._job.members:
            raise StepError(
                "A chunked task cannot take steps, as its items may be in other chunks when they "
                "run again. Enqueue a task with steps for each item that needs them."
            )
        return StepLog.of(self._job) if isinstance(self._job, Claim) else None


def _shaped(results: list[Any], jobs: object) -> Any:
    return results[0] if isinstance(jobs, JobSpec) and results else results


@overload
def current_job() -> CurrentJob: ...
@overload
def current_job(default: T) -> CurrentJob | T: ...
def current_job(default: Any = _REQUIRED) -> Any:
    """Give the running job: `if djbus.current_job().last_attempt: ...`.

    Outside a job it gives `default`, or raises NoCurrentJob if there is none. In a task that is
    called as a function, it gives `default` too, and without one a stand-in that stores nothing.
    """
    job = base.running.get()
    if job is not None and (default is _REQUIRED or job.id != calling.JOB_ID):
        return CurrentJob(job)
    if default is _REQUIRED:
        raise NoCurrentJob(
            "current_job() was called outside a job. In a test, enqueue the task and call "
            "djbus.testing.drain(); in code that also runs outside jobs, use current_job(None)."
        )
    return default


base.job_class.register(CurrentJob)
