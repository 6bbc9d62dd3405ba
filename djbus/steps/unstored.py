"""Steps in a job that another backend runs as it is enqueued. Nothing is stored or waits."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any, NoReturn

from django.db import transaction

from djbus import conf
from djbus.exceptions import StepError
from djbus.steps import children, functions
from djbus.steps.backfill import Options
from djbus.steps.sources import Source
from djbus.store.steps import Wait
from djbus.tasks.bulk import JobSpec


def step(name: str, call: Callable[[], Any]) -> Any:
    return functions.pack(name, functions.settled(call()))[1]


async def astep(name: str, call: Callable[[], Any]) -> Any:
    return functions.pack(name, await functions.awaited(call))[1]


def atomic_step(name: str, call: Callable[[], Any]) -> Any:
    with transaction.atomic(conf.current().database):
        return step(name, call)


def sleep(name: str, end: Wait) -> None:
    pass


def call(name: str, jobs: JobSpec | Iterable[JobSpec]) -> list[Any]:
    return [spec.enqueue().return_value for spec in children.read_jobs(name, jobs)]


def receive(name: str, awaited: tuple[str, ...], end: Wait) -> NoReturn:
    raise StepError(
        "receive() needs djbus.Backend, as another backend cannot suspend a job. "
        "In a test, use djbus.testing.inline() or drain()."
    )


def each(name: str, source: Source, handle: Callable[[list[Any]], object], options: Options) -> int:
    cursor, done = None, 0
    while True:
        with transaction.atomic(source.alias) if options.atomic and source.alias else nullcontext():
            if (page := source.page(cursor, options.size)) is None:
                return done
            cursor, done = page.cursor, done + len(page.rows)
            functions.settled(handle(page.rows))
