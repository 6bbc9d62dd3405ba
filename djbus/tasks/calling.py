"""Calling a task as a function, which runs it here and now and stores nothing."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django.utils import timezone

from djbus import compat
from djbus.tasks.adoption import adopt
from djbus.tasks.definition import OwnTask
from djbus.tasks.execution.current_job import UnstoredJob, running
from djbus.tasks.execution.progress import progress

# The id of the job that stands in for a real one while a task is called outside any job.
JOB_ID = "call"


def call(task: OwnTask, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if task.takes_context and not _has_context(task, args, kwargs):
        args = [new_context(task, args, kwargs), *args]
    if not inspect.iscoroutinefunction(task.func):
        with _in_a_job(task, args, kwargs):
            return task.func(*args, **kwargs)
    coroutine = task.func(*args, **kwargs)

    async def run() -> Any:
        with _in_a_job(task, args, kwargs):
            return await coroutine

    return run()


@contextmanager
def _in_a_job(task: OwnTask, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Iterator[None]:
    """Outside any job, stand in for one, so that the function can take steps and show progress."""
    if running.get() is not None:
        yield
        return
    job = UnstoredJob(adopt(task).queue_name, None, 0, id=JOB_ID)
    items = [*args, *kwargs.values()][-1:] if task.chunk else []
    if items and isinstance(items[0], Sequence):
        job = job._replace(members=(job,) * len(items[0]))
    token = running.set(job)
    try:
        yield
    finally:
        running.reset(token)
        progress.forget(job.id)


def _has_context(task: OwnTask, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """A stand-in such as None is a context too, if the call has an argument to spare."""
    if "context" in kwargs or (args and isinstance(args[0], compat.TaskContext)):
        return True
    return bool(args and task.parameters.signature_error(len(args), *kwargs))


def new_context(task: OwnTask, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    now, job = timezone.now(), running.get() or UnstoredJob(task.queue_name, None, 0, id=JOB_ID)
    result: compat.TaskResult[..., Any] = compat.ResultBase(
        task=task,
        id=str(job.id),
        status=compat.TaskResultStatus.RUNNING,
        enqueued_at=now,
        started_at=now,
        last_attempted_at=now,
        finished_at=None,
        args=[],
        kwargs={},
        backend=task.backend,
        errors=[],
        worker_ids=[JOB_ID] * job.attempt,
    )
    # The constructor would refuse arguments that are not JSON.
    object.__setattr__(result, "args", list(args))
    object.__setattr__(result, "kwargs", dict(kwargs))
    return compat.TaskContext(task_result=result)
