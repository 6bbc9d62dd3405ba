"""Chunked tasks for real workers. An item's text says what it does to its chunk."""

import asyncio
import os
import signal
import time

import djbus
from tests.project.ledger import Ledger

FOUR = djbus.Chunk(4, wait=60)


def _act(items):
    ledger = Ledger()
    ledger.record("start", "chunk", items=items)
    if "crash" in items:
        os.kill(os.getpid(), signal.SIGKILL)
    if "stuck" in items:
        time.sleep(600)
    if "slow" in items:
        ledger.hold("never")
    if held := [item for item in items if item.startswith("hold")]:
        ledger.hold(*held)
    return [item.upper() for item in items]


@djbus.task(chunk=FOUR, max_attempts=1)
def act(items):
    return _act(items)


@djbus.task(chunk=FOUR, max_attempts=1)
async def await_each(items):
    Ledger().record("start", "chunk", items=items)

    async def one(item):
        if item == "slow":
            await asyncio.sleep(600)
        return 1 / len(item)

    return await asyncio.gather(*map(one, items), return_exceptions=True)
