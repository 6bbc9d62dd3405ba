"""`call`: a step that makes child jobs, and waits for their results."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from django.db import transaction

from djbus.db.caller import Caller
from djbus.exceptions import InvalidOption, StepError
from djbus.steps.log import Entry, StepLog
from djbus.store import steps
from djbus.store.steps import Wait
from djbus.tasks import bulk
from djbus.tasks.backend import Backend
from djbus.tasks.bulk import JobSpec
from djbus.tasks.enqueueing import single
from djbus.tasks.reporting import job_secrets
from djbus.tasks.serialization.secret_values import Scrubber

MOST_CHILDREN = 10_000


def read_jobs(name: object, jobs: JobSpec | Iterable[JobSpec]) -> list[JobSpec]:
    is_many = isinstance(jobs, Iterable) and not isinstance(jobs, JobSpec)
    specs: list[Any] = list(islice(jobs, MOST_CHILDREN + 1)) if is_many else [jobs]
    if len(specs) > MOST_CHILDREN:
        raise StepError(
            f"The call {name!r} is past the limit of {MOST_CHILDREN:,} jobs for one call."
        )
    for spec in specs:
        if not isinstance(spec, JobSpec):
            raise InvalidOption(
                f"The call {name!r} takes what djbus.job() makes, or a list of those, not "
                f"{type(spec).__name__}. Write djbus.job(render_invoice, order_id)."
            )
    return specs


def call(log: StepLog, entry: Entry, jobs: JobSpec | Iterable[JobSpec]) -> list[Any]:
    specs = read_jobs(entry.identity.name, jobs)
    log.begin(entry)
    if entry.stored is not None:
        found = log.advance(entry, Wait())
    else:
        with _inline_afterwards() as to_run, transaction.atomic(Caller().alias):
            children = _enqueue(log, entry.identity.name, specs)
            detail = {"children": children, "secret": _with_secrets(specs, children)}
            found = log.advance(entry, Wait(detail=detail))
        if to_run:
            found = log.advance(entry, Wait())
    results: list[Any] = log.finish_wait(entry, found)
    return results


def _enqueue(log: StepLog, name: str, specs: list[JobSpec]) -> list[int]:
    for task in {id(spec.task): spec.task for spec in specs}.values():
        if not isinstance(task.get_backend(), Backend):
            raise StepError(
                f"The call {name!r} cannot wait for {task.module_path}, whose backend is not djbus."
            )
    parent = log.claim.id
    token = single.parent.set(parent)
    try:
        children = [int(child) for child in bulk.enqueue_many(specs)]
    finally:
        single.parent.reset(token)
    if steps.would_wait_for(Caller(), parent, children):
        raise StepError(
            f"The call {name!r} would never end, since a child would wait for this job, or has its "
            "unique or ordered key. Give the child a key of its own."
        )
    return children


def _with_secrets(specs: list[JobSpec], children: list[int]) -> list[tuple[int, int]]:
    """The place and id of each child whose result may repeat a secret argument."""
    paths = {spec.task.module_path for spec in specs}
    secret = {path: job_secrets.scrubber(path, "").secret for path in paths}
    return [
        (place, children[place])
        for place, spec in enumerate(specs)
        if Scrubber(secret[spec.task.module_path], (spec.args, spec.kwargs))
    ]


@contextmanager
def _inline_afterwards() -> Iterator[list[tuple[str, int]]]:
    """Under `djbus.testing.inline`, run the block's jobs after it, once their parent knows them."""
    to_run: list[tuple[str, int]] = []
    if not (run := single.inline_runner.current):
        yield to_run
        return

    def collect(queue: str, position: int) -> None:
        to_run.append((queue, position))

    single.inline_runner.register(collect)
    try:
        yield to_run
    finally:
        single.inline_runner.unregister(collect)
    for queue, position in to_run:
        run(queue, position)
