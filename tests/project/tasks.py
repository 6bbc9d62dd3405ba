"""Ordinary tasks. Each records itself in the ledger under the name that it is given."""

import asyncio
import os
import time

from django.db import connection

import djbus
from tests.project.ledger import Ledger
from tests.project.models import Note


@djbus.task
def noop():
    pass


@djbus.task
def mark(name, seconds=0):
    with Ledger().run(name):
        time.sleep(seconds)
    return name


@djbus.task
def relay(queues):
    """Passes itself on through these queues, slowly enough for other workers to go idle."""
    time.sleep(0.3)
    if queues:
        relay.using(queue_name=queues[0]).enqueue(queues[1:])


@djbus.task
def hold(name):
    """Runs until the test releases its name, or "<name>-<pid>" for this run alone."""
    with Ledger().run(name) as ledger:
        ledger.hold(name, f"{name}-{os.getpid()}")
    return os.getpid()


@djbus.task
def fail(name, times=None):
    """Raises on its first `times` runs; by default, on all."""
    with Ledger().run(name) as ledger:
        if times is None or len(ledger.starts(name)) <= times:
            raise ConnectionError(f"{name} failed")
    return name


@djbus.task
def hold_then_fail(name):
    with Ledger().run(name) as ledger:
        ledger.hold(name)
        raise ConnectionError(f"{name} failed")


@djbus.task
def write_note(name, held=False):
    """Returns the server's pid for the connection that it used."""
    with Ledger().run(name) as ledger:
        Note.objects.create(text=name)
        ledger.record("wrote", name)
        if held:
            ledger.hold(name)
    return connection.connection.info.backend_pid


@djbus.task
def hold_then_write_note(name):
    with Ledger().run(name) as ledger:
        ledger.hold(name)
        Note.objects.create(text=name)


@djbus.task(atomic=True)
def write_note_atomically(name, held=False):
    with Ledger().run(name) as ledger:
        Note.objects.create(text=name)
        ledger.record("wrote", name)
        if held:
            ledger.hold(name, f"{name}-{os.getpid()}")
    return os.getpid()


@djbus.task
async def write_note_async(name):
    with Ledger().run(name):
        await asyncio.sleep(0)
        await Note.objects.acreate(text=name)
    return djbus.current_job().id
