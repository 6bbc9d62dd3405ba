"""The Celery job that the calling code is part of, as the sender and a result backend see it."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from djbus.contrib.celery.messages import Message
from djbus.store.claims import Claim
from djbus.store.rows import JobRow


@dataclass(slots=True)
class Run:
    claim: Claim
    # The Celery task, and the request that its tracer is given.
    task: Any
    request: dict[str, Any]
    message: Message
    # The task's function is called through this, once. Later calls are the task's own.
    around_call: Callable[["Run", Callable[[], Any]], Any] | None
    # Whether the task's function has returned or raised, and the tracer is dealing with that.
    has_ended: bool = False
    # The job as the task's `retry` has sent it again.
    retry: JobRow | None = None
    # The state and the result that the task has last stored for itself, in djbus's backend.
    meta: dict[str, Any] | None = None
    # What the job's row is to keep, if the backend has not left that to the return value.
    result: Any = None
    # The error that the task was handling as it did so.
    retry_cause: BaseException | None = None
    # The writes to make after the tracer, in the transaction that stores the job's outcome.
    # While they are made this is None, and so whatever they send is enqueued at once.
    last_writes: list[Callable[[], object]] | None = field(default_factory=list)


current: ContextVar[Run | None] = ContextVar("djbus_celery_run", default=None)


def with_outcome(write: Callable[[], object]) -> None:
    """Have a write commit together with the running job's outcome. Outside a job, make it now."""
    run = current.get()
    if run is None or run.last_writes is None:
        write()
    else:
        run.last_writes.append(write)
