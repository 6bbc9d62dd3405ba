"""Tasks with steps, for real workers."""

import os
import signal
import time

from django.db.models import Value
from django.db.models.functions import Concat

import djbus
from tests.project.ledger import Ledger
from tests.project.models import Note


def _work(name):
    Ledger().record("start", name)
    return name


def _die_once(name):
    _work(name)
    if len(Ledger().starts(name)) == 1:
        os.kill(os.getpid(), signal.SIGKILL)


def _reserve(order):
    Note.objects.create(text=f"reserved {order}")
    _die_once(f"reserve {order}")


@djbus.task
def render(order):
    return _work(f"invoice {order}")


@djbus.task(max_attempts=1, timeout=20)
def fulfil(order):
    job = djbus.current_job()
    payment = job.step("charge", _work, f"charge {order}")
    job.atomic_step("reserve", _reserve, order)
    event = job.receive(f"orders.{order}.approved", timeout="7d")
    job.sleep("cool off", 0.2)
    return [payment, event.payload, job.call("invoice", djbus.job(render, order))]


@djbus.task(max_attempts=1)
async def fulfil_async(order):
    job = djbus.current_job()
    payment = await job.astep("charge", _work, f"charge {order}")
    event = await job.areceive(f"orders.{order}.approved")
    await job.asleep("cool off", 0.2)
    return [payment, event.payload, await job.acall("invoice", djbus.job(render, order))]


def _mark(page):
    Note.objects.filter(pk__in=[one.pk for one in page]).update(text=Concat("text", Value("x")))
    for note in page:
        if note.text == "kills once":
            _die_once(f"note {note.pk}")
        elif note.text == "hangs":
            while True:
                time.sleep(0.01)
        elif note.text == "holds":
            _work("holds")
            while not djbus.current_job().stopping:
                time.sleep(0.01)


@djbus.task
def backfill():
    return djbus.current_job().each("marks", Note.objects.all(), _mark, size=3)


def _held(name, write=None):
    _work(name)
    if write:
        write()
    Ledger().hold(name)


@djbus.task
def loses_replies():
    job = djbus.current_job()
    job.step("plain", _held, "plain")
    job.atomic_step("atomic", _held, "atomic", lambda: Note.objects.create(text="once"))
    rows = Note.objects.exclude(text="once")
    return job.each("pages", rows, lambda page: _held("page", lambda: _mark(page)), size=3)
