"""Jobs with a rate key that wait in a worker's prefetch."""

import pytest

import djbus
from djbus import RateLimit
from djbus.db.routines import bind
from djbus.limits import waking
from djbus.models import FinishedJob, Job
from djbus.store.outcomes import Setback
from tests.limits.desk import Desk, ids
from tests.project.tasks import hold, noop
from tests.support.databases import query
from tests.support.waiting import wait_for


def admit_for_one_idle_thread():
    [(claimed, summary)] = query(
        bind(
            "SELECT ids, summary FROM djbus_admit("
            "ARRAY(SELECT ctid FROM djbus_job), '{}', '{}', '{default}', 10, 1, true)"
        )
    )
    return len(claimed), waking.AdmitResult.of(summary)


@pytest.mark.parametrize(
    ("count", "per", "keys", "claimed"),
    [(1, 1, 4, 4), (4, 60, 1, 4), (9, 3600, 4, 4), (1, 0.5, 4, 1), (1, 61, 4, 1), (9, 61, 1, 1)],
)
def test_start_is_reserved_only_with_time_to_begin_and_little_to_lose(
    db, count, per, keys, claimed
):
    for n in range(4):
        noop.using(rate_limit=RateLimit(count, per, f"{n % keys}")).enqueue()

    jobs, result = admit_for_one_idle_thread()

    assert (jobs, result.wants_idle) == (claimed, claimed == 1)
    assert result.start_within >= 0.8 * min(per * 0.05, 0.25)


def test_start_that_is_returned_makes_room_for_just_one_job(db):
    desk, task = Desk(), noop.using(rate_limit=RateLimit(2, 1000, "r"))
    djbus.enqueue_many([djbus.job(task)] * 4)
    ran, unused = desk.claim()

    waking.return_starts(desk.link, [unused[:2], (ran.id, ran.number + 1)])

    assert ids(desk.claim(after=[(unused, Setback(*unused[:2], "unstarted"))])) == [unused.id]
    assert desk.claim(freed=["rate:r"]) == []


def test_jobs_reserved_behind_slow_ones_go_back_and_keep_their_starts(runbus, ledger):
    rated = [djbus.job(noop.using(rate_limit=RateLimit(1, 60, f"{n}"))) for n in range(305)]
    slow = [djbus.job(hold, name) for name in ("a", "b")]
    djbus.enqueue_many([*rated[:300], *slow, *rated[300:]])
    runbus("--threads", 2)
    wait_for(lambda: len(ledger.starts()) == 2 == Job.objects.filter(state="running").count())

    ledger.release("a")
    ledger.release("b")

    wait_for(lambda: FinishedJob.objects.count() == 307)
