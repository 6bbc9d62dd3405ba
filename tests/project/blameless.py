"""Tasks with one attempt, and code around them that hangs where their argument says."""

import asyncio
import subprocess
import time
from contextlib import contextmanager
from contextvars import ContextVar

from django.db import close_old_connections, transaction

import djbus
from djbus.compat import task_signals
from tests.project.ledger import Ledger
from tests.project.models import Note

place = ContextVar("place", default=None)


def hang(here):
    while place.get() == here:
        time.sleep(0.01)


def on_started(task_result, **kwargs):
    place.set(task_result.args[0])
    hang("started")


class Hanging:
    def __init__(self):
        task_signals.task_started.connect(on_started)

    @contextmanager
    def around_run(self, job):
        hang("before")
        yield
        hang("after")


@djbus.task(max_attempts=1, timeout=0.3)
def plain(place):
    pass


@djbus.task(max_attempts=1, timeout=0.3)
async def awaited(place):
    pass


@djbus.task(max_attempts=1, atomic=True)
def write(name):
    Ledger().record("start", name)
    Note.objects.create(text=name)
    transaction.on_commit(lambda: hang("hook"))
    transaction.on_commit(lambda: Ledger().record("committed", name))
    if name == "closes":
        close_old_connections()
    if name in ("locked", "unanswered"):
        while not Ledger().entries("go", name):
            time.sleep(0.01)
    return name


@djbus.task(max_attempts=1)
def upstream():
    return djbus.current_job().results()


@djbus.task(max_attempts=1)
def convert(how):
    script = "kill $$" if how == "kills itself" else "exec sleep 600"
    with subprocess.Popen(["sh", "-c", script]) as process:
        Ledger().record("start", how)
    if how == "own error":
        raise RuntimeError("The conversion failed.")
    raise subprocess.CalledProcessError(process.returncode, "sh")


@djbus.task(max_attempts=1)
async def aconvert():
    process = await asyncio.create_subprocess_exec("sleep", "600")
    Ledger().record("start", "async")
    if await process.wait():
        raise RuntimeError("The conversion failed.")


@djbus.task(max_attempts=1)
def fail_at_stop():
    Ledger().record("start", "failing")
    while not djbus.current_job().stopping:
        time.sleep(0.01)
    raise RuntimeError("This has nothing to do with the signal.")
