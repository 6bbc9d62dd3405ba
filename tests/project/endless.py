"""Tasks that do not end by themselves, each in its own way."""

import asyncio
import ctypes
import os
import subprocess
import time
from contextlib import suppress

from asgiref.sync import sync_to_async
from django.db import connection

import djbus
from tests.project.ledger import Ledger
from tests.project.models import Note

# Longer than a test waits, and no longer: it outlives its process if it is not cancelled.
QUERY = "SELECT pg_sleep(45)"


def loop():
    while True:
        time.sleep(0.01)


def query():
    connection.cursor().execute(QUERY)


def sleep():
    time.sleep(600)


def await_daemon():
    """The shell ends at once, so the program is no descendant of this process."""
    pid = subprocess.check_output(["sh", "-c", "sleep 45 >/dev/null 2>&1 & echo $!"])
    Ledger().record("programs", "daemon", pids=[int(pid)])
    sleep()


def await_program():
    """The program has one of its own, and no signal to the worker's group would reach either."""
    script = "sleep 45 & echo $!; wait"
    shell = subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True)
    Ledger().record("programs", "await_program", pids=[shell.pid, int(shell.stdout.readline())])
    shell.wait()


def await_unmarked():
    """The program has an empty environment, so only its parent tells whose it is."""
    program = subprocess.Popen(["/bin/sh", "-c", "sleep 45"], env={})
    Ledger().record("programs", "await_unmarked", pids=[program.pid])
    if program.wait():
        raise ChildProcessError


def hold_the_gil():
    ctypes.PyDLL(None).sleep(600)


def swallow():
    while True:
        with suppress(BaseException):
            loop()


def swallow_once():
    with suppress(BaseException):
        loop()


@djbus.task(max_attempts=1)
def run(how):
    with Ledger().run(how):
        globals()[how]()


@djbus.task(max_attempts=1, atomic=True)
def write_and_run(how):
    Note.objects.create(text=how)
    run.func(how)


@djbus.task(max_attempts=1)
async def idle(name):
    Ledger().record("start", name)
    try:
        await asyncio.sleep(600)
    finally:
        Ledger().record("cleaned up", name)


@djbus.task(max_attempts=1)
async def call(how):
    await sync_to_async(run.func)(how)


@djbus.task(max_attempts=1)
async def block_the_loop():
    sleep()


@djbus.task
async def leave_the_loop_blocked():
    asyncio.get_running_loop().call_later(0.2, sleep)


@djbus.task
def until(flag):
    """Runs until its job is `cancelled` or `stopping`."""
    with Ledger().run(flag):
        while not getattr(djbus.current_job(), flag):
            time.sleep(0.01)
    return os.getpid()
