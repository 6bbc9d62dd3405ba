"""Tasks and middleware for a group with `coroutines`."""

import asyncio
from contextlib import contextmanager
from contextvars import ContextVar

from asgiref.sync import sync_to_async
from django.utils import timezone

import djbus
from tests.project.ledger import Ledger
from tests.project.models import Note

zone = ContextVar("zone", default=None)
arrived = []
everyone = asyncio.Event()


class Zones:
    @contextmanager
    def around_run(self, job):
        if (name := job.labels.get("zone")) is None:
            yield
            return
        Note.objects.create(text=name)
        token = zone.set(name)
        with timezone.override(name):
            yield
            Ledger().record("left", job.id, zone=timezone.get_current_timezone_name())
        zone.reset(token)


def surroundings():
    return [zone.get(), timezone.get_current_timezone_name(), djbus.current_job().id]


@djbus.task(max_attempts=1, takes_context=True)
async def look_around(context):
    await asyncio.sleep(0.05)
    return [context.task_result.id, surroundings(), await sync_to_async(surroundings)()]


@djbus.task(max_attempts=1)
async def meet(jobs):
    """Ends only if that many are running at once."""
    await Note.objects.acreate(text="met")
    arrived.append(None)
    if len(arrived) == jobs:
        everyone.set()
    await asyncio.gather(asyncio.sleep(1), everyone.wait())


@djbus.task(max_attempts=1)
async def query_when_released(name):
    with Ledger().run(name) as ledger:
        await asyncio.to_thread(ledger.hold, name)
        return await Note.objects.acount()
