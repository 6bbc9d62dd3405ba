"""Tasks that harm their process or connection, or end with something that cannot be stored."""

import asyncio
import ctypes
import multiprocessing
import os
import signal
import sys
import time
from functools import reduce

from django.db import connection, transaction

import djbus
from tests.project.ledger import Ledger
from tests.project.models import Note

UNSTORABLE = {
    "nul": lambda: "before\0after",
    "surrogate": lambda: "before\ud800after",
    "nan": lambda: float("nan"),
    "model": lambda: Note(text="unsaved"),
    "huge": lambda: "x" * 2_000_000,
    "deep": lambda: reduce(lambda inner, _: [inner], range(1000), []),
}


class UnprintableError(Exception):
    def __str__(self):
        raise RuntimeError("no text")


ODD_ERRORS = {
    error.__name__: error
    for error in (
        SystemExit,
        KeyboardInterrupt,
        GeneratorExit,
        StopIteration,
        MemoryError,
        asyncio.CancelledError,
        UnprintableError,
    )
}


@djbus.task
def return_unstorable(name):
    with Ledger().run(name):
        return {"value": UNSTORABLE[name]()}


@djbus.task
def raise_unstorable(name):
    with Ledger().run(name):
        raise ValueError(UNSTORABLE[name]())


@djbus.task
def raise_odd_error(name):
    with Ledger().run(name):
        raise ODD_ERRORS[name]


@djbus.task
async def raise_odd_error_async(name):
    with Ledger().run(name):
        raise ODD_ERRORS[name]


@djbus.task
def end_process(name, how):
    with Ledger().run(name):
        if how == "exit":
            os._exit(0)
        os.kill(os.getpid(), signal.SIGKILL)


@djbus.task
def hold_gil(name, seconds):
    with Ledger().run(name):
        # A call through PyDLL keeps the GIL, and this one needs no processor.
        ctypes.PyDLL(None).sleep(seconds)


@djbus.task
def leave_transaction_open(name, how):
    with Ledger().run(name), connection.cursor() as cursor:
        if how == "atomic":
            transaction.atomic().__enter__()
        elif how == "autocommit off":
            transaction.set_autocommit(False)
        else:
            cursor.execute("BEGIN")
        Note.objects.create(text=name)
        if how == "aborted":
            cursor.execute("SELECT 1 / 0")


@djbus.task
def fork_and_terminate():
    """Does what leaving a `multiprocessing.Pool` does, and returns the fork's exit code."""
    context = multiprocessing.get_context("fork")
    started = context.Event()
    fork = context.Process(target=lambda: (started.set(), time.sleep(10)))
    fork.start()
    started.wait()
    fork.terminate()
    fork.join()
    return fork.exitcode


@djbus.task(max_attempts=1)
def print_when_released(name):
    with Ledger().run(name) as ledger:
        ledger.hold(name)
        for stream in (sys.stdout, sys.stderr):
            print(name, file=stream, flush=True)
    return name


def not_a_task(name):
    Ledger().record("start", name)


class NotATask:
    def __init__(self, name):
        not_a_task(name)


class Lookalike:
    func = call = __call__ = staticmethod(not_a_task)
    module_path = f"{__name__}.lookalike"
    takes_context = False


lookalike = Lookalike()
