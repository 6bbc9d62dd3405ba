"""django-absurd's tasks."""

from functools import partial

from django.tasks import task
from django_absurd import aget_absurd_context, get_absurd_context

from benchmarks import work
from benchmarks.ledger import record


@task
async def noop(number: int) -> None:
    record(number)


@task
def ten_steps(number: int) -> None:
    context = get_absurd_context()
    for name, step in work.steps_of(number):
        context.step(name, partial(record, step))


@task
async def ten_async_steps(number: int) -> None:
    context = aget_absurd_context()
    for name, step in work.steps_of(number):
        await context.step(name, partial(work.arecord, step))


@task
async def receiver(number: int) -> None:
    await aget_absurd_context().await_event(work.topic(number))
    record(number)
