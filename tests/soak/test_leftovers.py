"""The soak sees what a fleet leaves behind."""

from types import SimpleNamespace

import djbus
from benchmarks.soak import evidence
from benchmarks.soak.fleet import Host
from djbus.models import EventWait, Lock, Wakeup
from tests.project.tasks import noop
from tests.support.databases import query


def test_job_lock_wait_and_open_batch_are_found(db):
    database = SimpleNamespace(query=query)
    assert evidence.unfinished(database) == []

    with djbus.batch():
        noop.enqueue()
    Lock.objects.create(name="order:7", unfinished=False)
    EventWait.objects.create(job_id=7, topic="orders.7", step=1)
    Wakeup.objects.create(job_id=7)

    rows = ("live jobs", "locks on keys", "open batches", "waits for events", "wake-ups")
    assert {f"{name}: 1" for name in rows} <= set(evidence.unfinished(database))


def test_process_is_found_until_it_has_ended(proxy, tmp_path):
    host = Host(0, tmp_path.resolve(), proxy, lease=2)
    host.start("r1")
    try:
        assert host.supervisor.pid in [process.pid for process in host.processes()]
    finally:
        host.destroy()

    assert host.processes() == []
