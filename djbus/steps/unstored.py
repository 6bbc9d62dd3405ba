"""Steps of a task that is called, or that another backend runs. Nothing is stored or waits."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any, NoReturn

from asgiref.sync import sync_to_async
from django.db import transaction

from djbus import conf
from djbus.exceptions import StepError
from djbus.steps import children, functions
from djbus.steps.backfill import Options
from djbus.steps.log import unpack
from djbus.steps.sources import Source
from djbus.store.steps import Wait
from djbus.tasks import calling
from djbus.tasks.adoption import as_own
from djbus.tasks.bulk import JobSpec
from djbus.tasks.execution import chunk_values
from djbus.tasks.execution.current_job import running


def step(name: str, call: Callable[[], Any]) -> Any:
    return unpack(functions.pack(name, functions.settled(call())))


async def astep(name: str, call: Callable[[], Any]) -> Any:
    return await sync_to_async(unpack)(functions.pack(name, await functions.awaited(call)))


def atomic_step(name: str, call: Callable[[], Any]) -> Any:
    with transaction.atomic(conf.current().database):
        return step(name, call)


def sleep(name: str, end: Wait) -> None:
    pass


def call(name: str, jobs: JobSpec | Iterable[JobSpec]) -> list[Any]:
    specs, job = children.read_jobs(name, jobs), running.get()
    if job and job.id == calling.JOB_ID:
        return [_called(spec) for spec in specs]
    return [spec.enqueue().return_value for spec in specs]


def _called(spec: JobSpec) -> Any:
    """The children of a task that is called as a function are called too."""
    task = as_own(spec.task)
    if not task.chunk:
        return functions.settled(task(*spec.args, **spec.kwargs))
    item = chunk_values.item_of(task.module_path, spec.args, spec.kwargs)
    [value] = chunk_values.outcomes_of(task.module_path, functions.settled(task([item])), 1)
    if isinstance(value, BaseException):
        raise value
    return value


def receive(name: str, awaited: tuple[str, ...], end: Wait) -> NoReturn:
    raise StepError(
        "receive() needs djbus.Backend, as neither another backend nor a plain call of the task "
        "can suspend a job. In a test, enqueue it and use djbus.testing.inline() or drain()."
    )


def each(name: str, source: Source, handle: Callable[[list[Any]], object], options: Options) -> int:
    cursor, done = None, 0
    while True:
        with transaction.atomic(source.alias) if options.atomic and source.alias else nullcontext():
            if (page := source.page(cursor, options.size)) is None:
                return done
            cursor, done = page.cursor, done + len(page.rows)
            functions.settled(handle(page.rows))
