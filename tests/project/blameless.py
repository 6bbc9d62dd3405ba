"""Tasks with one attempt, and code around them that hangs where their argument says."""

import asyncio
import os
import subprocess
import time
from contextlib import contextmanager
from contextvars import ContextVar

from django.db import close_old_connections, connection, transaction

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
    if name == "hook":
        transaction.on_commit(lambda: connection.cursor().execute("SELECT pg_sleep(600)"))
        transaction.on_commit(lambda: Note.objects.create(text="last hook"))
    transaction.on_commit(lambda: Ledger().record("committed", name))
    if name == "closes":
        close_old_connections()
    if name in ("locked", "unanswered"):
        while not Ledger().entries("go", name):
            time.sleep(0.01)
    return name


@djbus.task(max_attempts=1)
def query(statement, times=None, wraps=False):
    """Runs the statement in its first runs, or in all."""
    Ledger().record("start", name := djbus.current_job().id)
    try:
        if times is None or len(Ledger().starts(name)) <= times:
            connection.cursor().execute(statement)
    except Exception as error:
        if wraps:
            raise RuntimeError("The report failed.") from error
        raise
    return "done"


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
def shell(how):
    """Fails with no exit status in sight. The shell says when it is ready for the signal."""
    trap = "trap 'exit 1' INT TERM;" if how == "catches" else ""
    script = f"{trap} echo shell is ready >&2; while :; do sleep 0.1; done"
    if how == "system":
        os.system(script)
    else:
        subprocess.call(["sh", "-c", script])
    while not djbus.current_job().stopping:
        time.sleep(0.01)
    raise RuntimeError("The output is missing.")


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
