"""What a result backend does as a task ends, held back to commit with the job's outcome.

So a crash either leaves the job unfinished, or finds its errbacks called and its chord counted.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from celery._state import _task_stack
from django.db import transaction

from djbus import conf
from djbus.contrib.celery import running
from djbus.db.caller import Caller

# The job whose end is being passed on to its canvas.
ended_job: ContextVar[int | None] = ContextVar("djbus_ended_job", default=None)


@contextmanager
def on_behalf_of(task: Any, request: Any, job: int) -> Iterator[None]:
    """What is sent from here takes its parent and its root from the current task."""
    _task_stack.push(task)
    task.request_stack.push(request)
    token = ended_job.set(job)
    try:
        yield
    finally:
        ended_job.reset(token)
        task.request_stack.pop()
        _task_stack.pop()


def when_complete(write: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
    """Write now, or with the job's outcome if the running task's function has ended."""
    run = running.current.get()
    if run is None or not run.has_ended or run.last_writes is None:
        write(*args, **kwargs)
    else:
        in_context = on_behalf_of(run.task, run.task.request, run.claim.id)(write)
        running.with_outcome(partial(in_context, *args, **kwargs))


def hold_back(backend: Any) -> Any:
    """Make any result backend count chords and call errbacks with the job's outcome."""
    mark_now, call_errbacks = backend.mark_as_failure, backend._call_task_errbacks

    def mark_as_failure(*args: Any, **kwargs: Any) -> None:
        # The transaction of an atomic task that has failed is about to be rolled back.
        mark = partial(when_complete, mark_now) if Caller().in_transaction else mark_now
        mark(*args, **kwargs)

    def call_in_savepoint(*args: Any) -> None:
        """An errback's failed query must not undo the rest. An eager task needs no database."""
        if ended_job.get() is None:
            call_errbacks(*args)
        else:
            transaction.atomic(conf.current().database)(call_errbacks)(*args)

    backend.mark_as_failure = mark_as_failure
    backend.on_chord_part_return = partial(when_complete, backend.on_chord_part_return)
    backend._call_task_errbacks = partial(when_complete, call_in_savepoint)
    return backend
