"""The job that the calling code is part of."""

import json
from collections.abc import AsyncIterator, Container, Mapping, Sequence
from contextvars import ContextVar
from datetime import datetime
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, overload

from djbus.exceptions import NoCurrentJob
from djbus.tasks.execution.causes import Cause
from djbus.tasks.execution.progress import progress
from djbus.tasks.execution.upstream_results import Results
from djbus.tasks.serialization.facts import Facts, StoredJob

if TYPE_CHECKING:
    from djbus import Batch

T = TypeVar("T")
_REQUIRED: Any = object()


class ClaimedJob(StoredJob, Protocol):
    """The part of a claim that a task may read."""

    @property
    def id(self) -> int | str: ...
    @property
    def queue(self) -> str: ...
    @property
    def labels(self) -> str | None: ...
    @property
    def attempt(self) -> int: ...
    @property
    def max_attempts(self) -> int: ...
    @property
    def batch(self) -> int | None: ...
    @property
    def dependencies(self) -> int | None: ...


running: ContextVar[ClaimedJob | None] = ContextVar("djbus_running", default=None)


class StopFlags(Protocol):
    """What a worker's supervisor has to tell its jobs."""

    @property
    def stopping(self) -> int: ...
    @property
    def cancelled(self) -> Container[int]: ...


# Empty outside a worker.
word: list[StopFlags] = []
# `djbus.Batch`, which is of a higher layer and is put here as the app gets ready.
batch_type: "list[type[Batch]]" = []


class CurrentJob:
    __slots__ = ("_job",)

    def __init__(self, job: ClaimedJob) -> None:
        self._job = job

    def __repr__(self) -> str:
        return f"<CurrentJob {self.id}, attempt {self.attempt} of {self.max_attempts}>"

    @property
    def id(self) -> str:
        return str(self._job.id)

    @property
    def queue_name(self) -> str:
        return self._job.queue

    @property
    def attempt(self) -> int:
        """Counted from 1. A crash or a snooze does not raise it; a redrive starts it again."""
        return self._job.attempt

    @property
    def max_attempts(self) -> int:
        return self._job.max_attempts

    @property
    def last_attempt(self) -> bool:
        """True if a failure now would send the job to the dead-letter queue."""
        return self.attempt >= self.max_attempts

    @property
    def labels(self) -> Mapping[str, str]:
        return MappingProxyType(json.loads(self._job.labels or "{}"))

    @property
    def cancelled(self) -> bool:
        """True once the job is asked to stop. It is interrupted if it has not after a grace."""
        return any(self._job.id in one.cancelled for one in word)

    @property
    def stopping(self) -> bool:
        """True once its worker is shutting down, and the job has only the drain time left."""
        return any(one.stopping for one in word)

    @property
    def tick(self) -> datetime | None:
        """The time, in UTC, that a recurring task's job is for. None for any other job."""
        return Facts.of(self._job).origin.get("tick")

    @property
    def batch(self) -> "Batch | None":
        """The batch that it is a member of, or for a callback the one that it reports on."""
        number = Facts.of(self._job).about.get("batch", self._job.batch)
        return None if number is None else batch_type[0](number)

    @property
    def cause(self) -> Cause | None:
        """In a task's `on_failure`, why the other job did not succeed. None in any other job."""
        about = Facts.of(self._job).about
        return Cause.of(about) if "job" in about else None

    def results(self) -> Sequence[Any]:
        """The return values of the jobs that it came after, in the order given.

        Up to 1,000 small ones are a list. More are read as they are used: `sum(job.results())`.
        """
        return Results(self._job.id, self._job.dependencies or 0).simplest()

    def aresults(self) -> AsyncIterator[Any]:
        """`results`, for async code: `[one async for one in job.aresults()]`."""
        return aiter(Results(self._job.id, self._job.dependencies or 0))

    def progress(self, done: float, total: float | None = None, note: str = "") -> None:
        """Show how far the job is: `job.progress(40, 100, "resizing")`.

        It makes no query, so call it as often as you like, from async code too.
        """
        progress.note(self.id, done, total, note)


@overload
def current_job() -> CurrentJob: ...
@overload
def current_job(default: T) -> CurrentJob | T: ...
def current_job(default: Any = _REQUIRED) -> Any:
    """The running job: `if djbus.current_job().last_attempt: ...`.

    Outside a job it gives `default`, or raises NoCurrentJob if there is none.
    """
    if (job := running.get()) is not None:
        return CurrentJob(job)
    if default is _REQUIRED:
        raise NoCurrentJob(
            "current_job() was called outside a job. In a test, enqueue the task and call "
            "djbus.testing.drain(); in code that also runs outside jobs, use current_job(None)."
        )
    return default
