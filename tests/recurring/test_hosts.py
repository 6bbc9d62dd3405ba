"""Real `runbus` processes."""

import signal
from itertools import pairwise

from django.db.models.functions import Now

import djbus
from djbus.models import FinishedJob, Job, RecurringTask
from tests.project.tasks import hold, noop
from tests.recurring.hosts import Code, elapse, entry, history
from tests.recurring.tasks import record_tick
from tests.support.jobs import LEASE
from tests.support.waiting import wait_for


def code(revision, **schedules):
    entries = {
        key: {"task": record_tick.module_path, "args": [key], "schedule": rule, "missed": "all"}
        for key, rule in schedules.items()
    }
    return {"LEASE": 2 * LEASE, "REVISION": revision, "RECURRING_TASKS": entries}


def test_three_hosts_fire_each_tick_once_while_old_code_is_killed_and_restarts(site, ledger):
    def seen(key):
        return sorted(one.tick for one in ledger.entries("tick", key))

    old = site(DJBUS=code("a1", same="* * * * * *", changed="every 1h"))
    new = site(
        DJBUS=code("b2", same="* * * * * *", changed="every 1s", added="every 1s", bad="0 0 31 2 *")
    )
    first = old.runbus("--threads", "1")
    wait_for(RecurringTask.objects.exists)
    hosts = [new.runbus("--threads", "1") for _ in range(2)]
    for host in [first, *hosts]:
        host.registered()
    wait_for(lambda: seen("added"))

    first.signal(signal.SIGKILL, group=True)
    hosts.append(old.runbus("--threads", "1").registered())
    so_far = len(seen("added"))
    wait_for(lambda: len(seen("added")) >= so_far + 3)
    assert entry("changed").definition["schedule"] == 1
    for host in hosts:
        host.signal(signal.SIGTERM)
    assert [host.wait() for host in hosts] == [0, 0, 0]

    # A job that the kill caught may run twice, so jobs are counted and not their runs.
    made = 0
    for key in ("same", "changed", "added"):
        runs = history(key)
        made += len(runs)
        assert {(b.tick - a.tick).total_seconds() for a, b in pairwise(runs)} == {1}
        assert set(seen(key)) <= {run.tick.timestamp() for run in runs}
    assert Job.objects.count() + FinishedJob.objects.count() == made
    assert 'An entry is skipped: DJBUS["RECURRING_TASKS"]["bad"]' in hosts[0].log


def test_host_that_drains_makes_way_at_once_unless_another_has_its_code(runbus, ledger):
    old = Code(ping={"schedule": "every 1h"}, kept={"schedule": "every 1h"})
    new = {**code("b2", ping="every 2h", kept="every 2h"), "LEASE": 600}
    host = runbus("--threads", "1", DJBUS=new).registered()
    Code("b2", kept=new["RECURRING_TASKS"]["kept"])
    hold.enqueue("long")
    wait_for(ledger.starts)
    kept = entry("kept")
    assert entry("ping").definition["schedule"] == 7200

    host.signal(signal.SIGTERM)

    wait_for(lambda: entry("ping").definition["schedule"] == 3600)
    ledger.release("long")
    assert host.wait() == 0
    assert (entry("kept").digest, entry("kept").cursor) == (kept.digest, kept.cursor)
    elapse(3600)
    old.fire()
    assert len(history("ping")) == 1


def test_burst_fires_every_due_tick_before_it_exits(runbus, ledger):
    djbus.schedule("idle", djbus.job(noop), "0 0 29 2 *", timezone="Europe/Berlin")
    # The scheduler has many batches of these to look at first.
    idle = RecurringTask.objects.values().get() | {"due_at": Now()}
    RecurringTask.objects.bulk_create(RecurringTask(**idle | {"key": n}) for n in range(1000))
    djbus.schedule("last", djbus.job(record_tick, "last"), "every 1h")
    elapse(3600)

    assert runbus("--burst", USE_TZ=False, TIME_ZONE="Asia/Tokyo").wait() == 0

    assert [one.tick for one in ledger.entries("tick")] == [entry("last").cursor.timestamp()]
