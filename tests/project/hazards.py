"""Tasks and middleware that could harm the jobs around them."""

import os
import signal
import sys
import time

from django.db import connection, transaction
from psycopg import sql

import djbus
from tests.project.ledger import Ledger
from tests.project.models import Note

WAYS_TO_SET = {
    "composed": (sql.SQL("SET search_path TO {}").format(sql.Identifier("pg_catalog")), None),
    "commented": ("/* tenant */ -- switch\n set search_path = pg_catalog", None),
    "function": ("SELECT set_config(%s, %s, %s)", ["search_path", "pg_catalog", False]),
}


@djbus.task
def search_path():
    with connection.cursor() as cursor:
        cursor.execute("SHOW search_path")
        return cursor.fetchone()[0]


@djbus.task
def set_search_path(way):
    with connection.cursor() as cursor:
        cursor.execute(*WAYS_TO_SET[way])


@djbus.task
def fork_and_exit():
    if (pid := os.fork()) == 0:
        sys.exit(7)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@djbus.task
def kill_host_beside(name):
    """Kills the process group, the first three times once the other job has started too."""
    ledger = Ledger()
    ledger.record("start", "killer")
    while len(ledger.starts(name)) < min(len(ledger.starts("killer")), 3):
        time.sleep(0.02)
    os.killpg(0, signal.SIGKILL)


@djbus.task(atomic=True)
def write_atomically():
    Note.objects.create(text="never")


class RollsBack:
    def around_run(self, job):
        with transaction.atomic():
            yield
            transaction.set_rollback(True)


class Busy(djbus.Retry):
    def __init__(self):
        pass


@djbus.task
def raise_own_retry():
    raise Busy
