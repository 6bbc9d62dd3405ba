"""The job that the calling code is part of."""

import json
from collections.abc import AsyncIterator, Container, Mapping, Sequence
from contextvars import ContextVar
from datetime import datetime
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, Self, overload

from asgiref.sync import sync_to_async

from djbus.db.caller import Caller
from djbus.exceptions import BusError, JobNotFound
from djbus.store import dependencies
from djbus.store.claims import Claim
from djbus.tasks.batches import Batch
from djbus.tasks.execution import blame, suspension
from djbus.tasks.execution.progress import progress
from djbus.tasks.hooks import Hook
from djbus.tasks.serialization import objects
from djbus.tasks.serialization.facts import Facts


class UnstoredJob(NamedTuple):
    """Takes the place of a claim for a job that another backend runs as it is enqueued."""

    queue: str
    labels: str | None
    dependencies: int
    batch: None = None
    overrides: str | None = None
    facts: str | None = None
    id: str = "immediate"
    attempt: int = 1
    max_attempts: int = 1
    # For a chunked task, the job itself as its one item.
    members: "tuple[UnstoredJob, ...] | None" = None


running: ContextVar[Claim | UnstoredJob | None] = ContextVar("djbus_running", default=None)


class StopFlags(Protocol):
    """How a supervisor asks the jobs of a worker to stop."""

    @property
    def stopping(self) -> int: ...
    @property
    def cancelled(self) -> Container[int]: ...


# A worker process registers its own. Elsewhere no job is cancelled or stopping.
stop_flags: Hook[StopFlags] = Hook()


class Cause(str):
    """Why the job that an `on_failure` is for did not succeed. It is a sentence, with facts."""

    job_id: str
    task: str
    # "dead", "cancelled", "discarded" or "expired".
    outcome: str
    # For a dead job, how it died, such as "exhausted" or "crashed". For another, "dependency",
    # "batch", "key_full", "discard_on", or else its outcome.
    code: str
    # The dotted class path and the text of the error, if one ended the job.
    error: str | None
    message: str | None

    @classmethod
    def of(cls, about: Mapping[str, Any]) -> Self:
        outcome, code, error = about["outcome"], about["code"], about["error"]
        ending = outcome if code == outcome else f"{outcome} ({code})"
        detail = f": {error.rpartition('.')[2]}: {about['message']}" if error else "."
        cause = cls(f"Job {about['job']} ended as {ending}{detail}")
        cause.job_id, cause.task = str(about["job"]), about["task"]
        cause.outcome, cause.code = outcome, code
        cause.error, cause.message = error, about["message"]
        return cause


class RunningJobInfo:
    """All of `djbus.CurrentJob` but its steps, which `steps/job.py` adds."""

    __slots__ = ("_job",)

    def __init__(self, job: Claim | UnstoredJob) -> None:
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
        job = self._job
        return (suspension.as_now(job) if isinstance(job, Claim) else job).attempt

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
        """True once the job is asked to stop. After a grace period, it is interrupted."""
        flags, jobs = stop_flags.current, self._job.members or (self._job,)
        return flags is not None and any(job.id in flags.cancelled for job in jobs)

    @property
    def stopping(self) -> bool:
        """True once its worker is shutting down, and the job has only the drain time left."""
        return (flags := stop_flags.current) is not None and bool(flags.stopping)

    @property
    def tick(self) -> datetime | None:
        """The time, in UTC, that a recurring task's job is for. None for any other job."""
        return Facts.of(self._job).origin.get("tick")

    @property
    def batch(self) -> Batch | None:
        """The batch that it is a member of, or for a callback the one that it reports on."""
        number = Facts.of(self._job).about.get("batch", self._job.batch)
        return None if number is None else Batch(number)

    @property
    def cause(self) -> Cause | None:
        """In a task's `on_failure`, why the other job did not succeed. None in any other job."""
        about = Facts.of(self._job).about
        return Cause.of(about) if "job" in about else None

    @property
    def chunk(self) -> Sequence[Self]:
        """In a chunked task, the job of each item, in order. Otherwise just this job.

        for item, job in zip(items, djbus.current_job().chunk): ...
        """
        if not (items := self._job.members):
            return [self]
        return [type(self)(item._replace(members=(item,))) for item in items]  # type: ignore[arg-type]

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
        if note and isinstance(self._job, Claim):
            note = progress.without_secrets(self._job, note)
        progress.record(self.id, done, total, note)


class Results(Sequence[Any]):
    """The results of the jobs that a job came after. It holds one page of them at a time."""

    def __init__(self, job: int | str, count: int) -> None:
        if isinstance(job, str) and count:
            raise BusError(
                "results() needs djbus.Backend, as another backend ignores after=. "
                "In a test, use djbus.testing.inline() or drain()."
            )
        self._job, self._count = job, count
        self._start = 0
        self._page: list[dependencies.Kept] = []
        self._rows: Mapping[Any, Any] = {}

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<the {self._count:,} results that job {self._job} came after>"

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        rank = range(self._count)[index]
        if isinstance(rank, range):
            return [self[one] for one in rank]
        if not self._holds(rank):
            # Load the page that ends here, or reading backwards takes a query for each result.
            self._load(max(rank - len(self._page) + 1, 0) if rank == self._start - 1 else rank)
        if not self._holds(rank):
            self._load(rank)
        kept = self._page[rank - self._start]
        if not kept.is_kept:
            raise JobNotFound(
                f"The result of job {kept.job} was not kept until job {self._job} was enqueued. "
                "Give its task a longer keep, or enqueue both in one transaction."
            )
        return objects.load(kept.result, self._rows)

    async def __aiter__(self) -> AsyncIterator[Any]:
        for rank in range(self._count):
            if not self._holds(rank):
                await sync_to_async(self._load)(rank)
            yield self[rank]

    def simplest(self) -> Sequence[Any]:
        """Give a plain list if the results fit on one page, and otherwise this lazy sequence."""
        if self._count:
            self._load(0)
        return list(self) if len(self._page) == self._count else self

    def _holds(self, rank: int) -> bool:
        return 0 <= rank - self._start < len(self._page)

    def _load(self, start: int) -> None:
        with blame.own_queries():
            self._start, self._page = start, dependencies.results(Caller(), int(self._job), start)
            self._rows = objects.fetch(kept.result for kept in self._page)
        # The children of a `call` rank after the job's own dependencies.
        del self._page[self._count - start :]
        if not self._page:
            raise JobNotFound(f"Job {self._job} is no longer kept, nor what it came after.")


job_class: Hook[type[RunningJobInfo]] = Hook("djbus.steps.job")
