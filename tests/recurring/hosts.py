"""Hosts that act through the store on the test's connection, and the passing of time."""

from contextlib import contextmanager

from djbus.db.caller import Caller
from djbus.models import Job, RecurringTask, RecurringTaskRun
from djbus.recurring import entries
from djbus.recurring.ticking import Ticker
from djbus.runtime import manifest
from djbus.store import upkeep
from djbus.store.fleet import processes
from tests.support.databases import query

NOOP = "tests.project.tasks.noop"


class Code:
    """A version of the project with these recurring entries, which a host has just started."""

    def __init__(self, revision="a1", **raw):
        faults = []
        self.declared = entries.read({k: {"task": NOOP, **v} for k, v in raw.items()}, faults)
        assert faults == []
        self.revision = revision
        self.name = processes.new_nonce()
        self.start()

    def start(self):
        manifest.declare(Caller(), self.name, self.revision, 600, self.declared)

    def stop(self):
        manifest.withdraw(Caller(), self.name, self.revision)

    def fire(self):
        fire(self.declared)


def fire(declared=(), link=None):
    """As a scheduler that has just started."""
    ticker = Ticker(declared)
    while ticker.step(link or Caller()) == 0:
        continue


def elapse(seconds):
    upkeep.shift_time(Caller(), seconds)


def set_clock(moment, *, cursor=None):
    """For every entry, it is now `moment`."""
    query(
        """
        UPDATE djbus_recurringtask SET
            ahead = make_interval(secs => extract(epoch FROM %s::timestamptz - clock_timestamp())),
            cursor = coalesce(%s::timestamptz, cursor), due_at = clock_timestamp()
        """,
        [moment, cursor],
    )


def entry(key):
    return RecurringTask.objects.get(key=key)


def history(key):
    return list(RecurringTaskRun.objects.filter(key=key).order_by("id"))


def ticks(key):
    """Those that made a job."""
    return [run.tick for run in history(key) if run.job_id]


@contextmanager
def refusing(queue):
    """The database refuses new jobs of that queue."""
    table = Job._meta.db_table
    query(f"ALTER TABLE {table} ADD CONSTRAINT refused CHECK (queue <> '{queue}') NOT VALID")
    yield
    query(f"ALTER TABLE {table} DROP CONSTRAINT refused")
