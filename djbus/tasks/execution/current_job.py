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
from djbus.tasks.serialization import overrides

if TYPE_CHECKING:
    from djbus import Batch

T = TypeVar("T")
_REQUIRED: Any = object()


class Facts(Protocol):
    """The part of a claim that a task may read."""

    @property
    def id(self) -> int | str: ...
    @property
    def queue(self) -> str: ...
    @property
    def labels(self) -> str | None: ...
    @property
    def overrides(self) -> str | None: ...
    @property
    def attempt(self) -> int: ...
    @property
    def max_attempts(self) -> int: ...
    @property
    def batch(self) -> int | None: ...
    @property
    def dependencies(self) -> int | None: ...


running: ContextVar[Facts | None] = ContextVar("djbus_running", default=None)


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
    __slots__ = ("_facts",)

    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    def __repr__(self) -> str:
        return f"<CurrentJob {self.id}, attempt {self.attempt} of {self.max_attempts}>"

    @property
    def id(self) -> str:
        return str(self._facts.id)

    @property
    def queue_name(self) -> str:
        return self._facts.queue

    @property
    def attempt(self) -> int:
        """Counted from 1. A crash or a snooze does not raise it; a redrive starts it again."""
        return self._facts.attempt

    @property
    def max_attempts(self) -> int:
        return self._facts.max_attempts

    @property
    def last_attempt(self) -> bool:
        """True if a failure now would send the job to the dead-letter queue."""
        return self.attempt >= self.max_attempts

    @property
    def labels(self) -> Mapping[str, str]:
        return MappingProxyType(json.loads(self._facts.labels or "{}"))

    @property
    def cancelled(self) -> bool:
        """True once the job is asked to stop. It is interrupted if it has not after a grace."""
        return any(self._facts.id in one.cancelled for one in word)

    @property
    def stopping(self) -> bool:
        """True once its worker is shutting down, and the job has only the drain time left."""
        return any(one.stopping for one in word)

    @property
    def tick(self) -> datetime | None:
        """The time, in UTC, that a recurring task's job is for. None for any other job."""
        return overrides.origin_of(self._facts.overrides).get("tick")

    @property
    def batch(self) -> "Batch | None":
        """The batch that it is a member of, or for a callback the one that it reports on."""
        number = overrides.about(self._facts.overrides).get("batch", self._facts.batch)
        return None if number is None else batch_type[0](number)

    @property
    def cause(self) -> Cause | None:
        """In a task's `on_failure`, why the other job did not succeed. None in any other job."""
        about = overrides.about(self._facts.overrides)
        return Cause.of(about) if "job" in about else None

    def results(self) -> Sequence[Any]:
        """The return values of the jobs that it came after, in the order given.

        Up to 1,000 small ones are a list. More are read as they are used: `sum(job.results())`.
        """
        return Results(self._facts.id, self._facts.dependencies or 0).simplest()

    def aresults(self) -> AsyncIterator[Any]:
        """`results`, for async code: `[one async for one in job.aresults()]`."""
        return aiter(Results(self._facts.id, self._facts.dependencies or 0))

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
    if (facts := running.get()) is not None:
        return CurrentJob(facts)
    if default is _REQUIRED:
        raise NoCurrentJob(
            "current_job() was called outside a job. In a test, enqueue the task and call "
            "djbus.testing.drain(); in code that also runs outside jobs, use current_job(None)."
        )
    return default
