"""A standby group takes only the jobs that have been ready for long enough."""

from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.utils import timezone

import djbus
from djbus import testing
from djbus.conf.schema import WorkerGroup
from djbus.db.caller import Caller
from djbus.models import FairKey, FinishedJob, Job
from djbus.runtime.worker.claimer import Claimer
from djbus.store import claims, standby
from djbus.store.outcomes import Success
from tests.fair.simulated import SimulatedWorker, fill
from tests.fair.tasks import unkeyed, work
from tests.insight import fleet
from tests.support.waiting import wait_for

GROUP = WorkerGroup(standby=600)
in_both_lanes = pytest.mark.parametrize("task", [unkeyed, work], ids=["plain", "fair"])


def spare(threads=4):
    worker = SimulatedWorker(threads)
    worker.claimer = Claimer(worker.link, worker.name, WorkerGroup(threads=threads, standby=600), 1)
    return worker


def taken(worker, seconds=2):
    before = len(worker.runs)
    worker.run(seconds)
    return list(map(str, sorted(run.id for run in worker.runs[before:])))


def rows_read():
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index "
            "WHERE indrelid = 'djbus_job'::regclass"
        )
        return cursor.fetchone()[0]


@pytest.mark.django_db
@in_both_lanes
def test_takes_each_job_once_it_is_old_enough_and_not_before(task):
    first = [*fill("a", 70, task=task), *fill("b", 3, task=task)]
    testing.advance(400)
    second = [*fill("b", 60, task=task), *fill("c", 2, task=task.using(priority=5))]
    worker = spare()
    assert taken(worker) == []

    testing.advance(300)
    third = fill("a", 2, task=task)
    assert taken(worker) == first
    testing.advance(400)
    assert taken(worker) == second
    testing.advance(300)
    assert taken(worker) == list(third)


@pytest.mark.django_db
@in_both_lanes
def test_young_jobs_are_neither_locked_nor_scanned(task):
    old = fill("a", 5, task=task)
    testing.advance(700)
    young = fill("a", 3000, task=task)
    # These two are out of order: a young job among the old, and one in the lane of Run now.
    Job.objects.filter(id=old[2]).update(run_at=timezone.now())
    djbus.run_now(young[-1])
    before = rows_read()

    assert taken(spare(), 0.1) == [*old[:2], *old[3:]]

    assert rows_read() - before < 1000
    with connection.cursor() as cursor:
        cursor.execute("SELECT id FROM djbus_job WHERE state = 'ready' AND NOT xmax = '0'")
        assert {job for (job,) in cursor.fetchall()} <= {int(young[-1])}


@pytest.mark.django_db
def test_sleeps_until_the_next_job_is_old_enough_however_many_hints_come():
    fill("a", 1, task=unkeyed)
    Job.objects.update(run_at=F("run_at") - timedelta(seconds=590))
    claimer = Claimer(Caller(), "spare", GROUP, poll=60)

    assert not claimer.plan(4, 1000)[0].ranges
    assert 1000.1 < claimer.next_at(1000) <= 1010
    claimer.cursors.hint("default", Job.objects.get().position)
    assert claimer.next_at(1000) == pytest.approx(1000.1)


@pytest.mark.django_db
@pytest.mark.parametrize(
    "limit", [{"concurrency": djbus.Concurrency(1, key="k")}, {"ordered": djbus.Ordered("k")}]
)
def test_waiter_is_woken_for_the_other_workers(limit):
    _, waiter = fill("a", 2, task=unkeyed.using(**limit))
    testing.advance(700)
    [holder] = fleet.claim(process := fleet.worker(), 2)
    fleet.settle(Success(holder.id, holder.number, 0, 1, None))

    call = claims.request(process, 1, [], freed=[holder.keys], served=["default"], standby=600)

    assert claims.receive(process, Caller().run(call)[0]).claims == []
    assert Job.objects.get(id=waiter).state == "ready"


@pytest.mark.django_db
def test_old_jobs_of_a_paused_key_are_no_overflow():
    fill("paused", 120)
    testing.advance(700)
    others = fill("other", 1)
    assert standby.has_overflow(Caller(), GROUP)
    FairKey.objects.create(name="fair:paused", paused_at=timezone.now())
    worker = spare()

    assert not standby.has_overflow(Caller(), GROUP)
    assert taken(worker) == []
    testing.advance(700)
    assert standby.has_overflow(Caller(), GROUP)
    assert taken(worker) == list(others)


def test_burst_takes_the_overflow_and_a_worker_waits_for_the_rest(runbus, ledger):
    fill("old", 2, task=unkeyed)
    fill("old", 2)
    testing.advance(7200)
    fill("young", 1)

    assert runbus("--burst", "--standby", "1h").wait() == 0
    assert ledger.started() == ["old"] * 4

    runbus("--standby", "1500ms", "--only", "workers")
    wait_for(lambda: ledger.ends("young"))
    late = [*fill("late", 1), *fill("late", 1, task=unkeyed)]
    wait_for(lambda: FinishedJob.objects.filter(id__in=late).count() == 2)
    for job in FinishedJob.objects.filter(id__in=late):
        assert job.started_at - job.run_at >= timedelta(seconds=1.5)
