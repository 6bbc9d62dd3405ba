"""Tasks for tests that run jobs in their own process. `plain_*` use Django's decorator."""

import asyncio

import djbus
from djbus import testing
from tests.project.models import Note
from tests.tasks import framework


@djbus.task
def echo(value=None):
    return value


@framework.task
def plain_echo(value=None):
    return value


@djbus.task
async def async_echo(value=None):
    await asyncio.sleep(0)
    return value


@framework.task
async def plain_async_echo(value=None):
    await asyncio.sleep(0)
    return value


@djbus.task
def fail(times=None):
    """Raises on its first `times` attempts; by default, on all."""
    attempt = djbus.current_job().attempt
    if times is None or attempt <= times:
        raise ConnectionError(f"attempt {attempt} failed")
    return attempt


@framework.task
def plain_fail():
    raise ConnectionError("no route")


@djbus.task
def note(text):
    Note.objects.create(text=text)


def notes():
    return list(Note.objects.order_by("id").values_list("text", flat=True))


def run(result, **options):
    """The result after everything due has run."""
    testing.drain(raise_errors=False, **options)
    result.refresh()
    return result
