"""Tasks that report their progress, and then wait for the test to release their name."""

import asyncio

import djbus
from tests.project.ledger import Ledger
from tests.project.models import Note


@djbus.task
def resize(name):
    Note.objects.count()
    for done in range(41):
        djbus.current_job().progress(done, 100, name)
    Ledger().hold(name)
    djbus.current_job().progress(99, 100, name)
    Ledger().hold("all")


@djbus.task
async def resize_async(name):
    await asyncio.sleep(0)
    djbus.current_job().progress(40, 100, name)
    await asyncio.to_thread(Ledger().hold, "all")
