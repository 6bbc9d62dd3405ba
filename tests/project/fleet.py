"""Tasks and receivers for the tests of a fleet's upkeep."""

import ctypes

from django.db import connection
from django.dispatch import receiver

import djbus
from djbus import signals
from tests.project.ledger import Ledger

# A site's `code` and settings, with which its ledger records the signals about processes.
WATCHED = {
    "code": {"watcher/__init__.py": "", "watcher/tasks.py": f"import {__name__} as it; it.watch()"},
    "INSTALLED_APPS": ["djbus", "tests.project", "watcher"],
}
_leaked = []


def watch():
    for name in ("process_started", "process_stalled", "process_replaced", "process_stopped"):

        @receiver(getattr(signals, name), weak=False)
        def record(sender, signal, process, name=name, **facts):
            Ledger().record(name, process, **facts)


@djbus.task
def leak(megabytes):
    _leaked.append(b"x" * megabytes * 2**20)


@djbus.task
def hold_gil_in_bursts(name, milliseconds):
    with Ledger().run(name) as ledger:
        while not (ledger.path / f"released-{name}").exists():
            for _ in range(3):
                ctypes.PyDLL(None).usleep(milliseconds * 1000)


@djbus.task
def hold_a_connection(name):
    connection.ensure_connection()
    with Ledger().run(name) as ledger:
        ledger.hold(name)


@djbus.task(concurrency=djbus.Concurrency(1, key="pooled"))
def one_at_a_time(name):
    with Ledger().run(name), connection.cursor() as cursor:
        cursor.execute("SELECT pg_sleep(0.01)")
