import pytest

import djbus
from djbus import Concurrency, RateLimit, testing
from djbus.limits import waking
from djbus.models import Job
from djbus.store import upkeep
from tests.limits.desk import Desk, ids, versions
from tests.project.tasks import noop
from tests.support.databases import query

pytestmark = pytest.mark.django_db


def fill(task, count):
    return djbus.enqueue_many([djbus.job(task)] * count)


def test_window_slides_and_waiting_spends_no_attempt():
    desk, task = Desk(), noop.using(rate_limit=RateLimit(5, 1000, "r"))
    fill(task, 2)
    assert testing.drain() == 2
    testing.advance(600)
    fill(task, 20)

    started = []
    for seconds in (0, 350, 100, 500, 100):
        upkeep.shift_time(desk.link, seconds)
        started.append(testing.drain())

    assert started == [3, 0, 2, 0, 3]
    assert set(Job.objects.values_list("attempts", "claim")) == {(0, 0)}
    assert waking.wake(desk.link).next_in == pytest.approx(400, abs=20)


def test_alarm_is_for_the_oldest_start_when_an_urgent_job_joins_the_waiters():
    desk, task = Desk(), noop.using(rate_limit=RateLimit(2, 1000, "r"))
    task.enqueue()
    desk.claim()
    testing.advance(600)
    fill(task, 3)
    desk.claim()
    task.using(priority=5).enqueue()

    assert desk.claim() == []

    assert desk.admit_result.alarms == {"rate:r": pytest.approx(400, abs=20)}


@pytest.mark.parametrize("shops", [0, 1, 20])
def test_ticks_and_sweeps_leave_the_backlog_as_it_is(shops):
    """With shops, each job also has a slot to take, and the two keys are scarce by turns."""
    desk, rate = Desk(), RateLimit(3, 1000, "r")
    djbus.enqueue_many(
        djbus.job(noop.using(rate_limit=rate, concurrency=Concurrency(2, f"{n % shops}")))
        if shops
        else djbus.job(noop.using(rate_limit=rate))
        for n in range(400)
    )
    held, started = desk.park_all(), []
    before = versions()

    for _ in range(5):
        while held:
            started += held
            held = desk.finish(*held) + desk.park_all()
        resting = versions()
        waking.sweep_all(desk.link)
        assert versions() == resting
        # Ageing the jobs too would rewrite them.
        query("UPDATE djbus_lock SET starts = NULL, wake_at = wake_at - interval '1001 s'")
        desk.wake()
        held = desk.park_all()

    assert sorted(ids(started)) == list(range(started[0].id, started[0].id + 15))
    assert len(before - versions()) <= 2 * len(started + held) + 1


def test_rate_of_a_line_is_used_up_while_its_first_jobs_still_run():
    desk = Desk()
    fill(noop.using(rate_limit=RateLimit(1, 1000, "r"), concurrency=Concurrency(3, "k")), 9)
    running = desk.park_all()

    for expected in (2, 3, 3):
        upkeep.shift_time(desk.link, 1001)
        desk.wake()
        running += desk.park_all()
        assert len(running) == expected


def test_small_claims_use_up_a_large_window_with_no_more_help_from_a_scheduler():
    desk = Desk()
    fill(noop.using(rate_limit=RateLimit(200, 1000, "r")), 500)
    first = desk.park_all()
    upkeep.shift_time(desk.link, 1001)
    desk.wake()

    started = []
    while held := desk.claim(8):
        assert desk.admit_result.hints.due_in > 0
        started, alarms = started + held, desk.admit_result.alarms

    assert ids(started) == [job.id + 200 for job in first]
    assert alarms == {"rate:r": pytest.approx(1000, abs=20)}


def test_large_limit_is_reached_and_not_passed():
    desk = Desk()
    fill(noop.using(rate_limit=RateLimit(1200, 1000, "r")), 2500)
    assert len(desk.park_all()) == 1200

    upkeep.shift_time(desk.link, 1001)
    desk.wake()
    started = desk.park_all()
    desk.wake()

    assert len(started + desk.park_all()) == 1200
