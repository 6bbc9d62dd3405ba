from datetime import timedelta

import pytest

import djbus
from djbus import Concurrency, Ordered, RateLimit, signals, testing
from djbus.db.caller import Caller
from djbus.limits import waking
from djbus.models import FinishedJob, Job, Lock
from djbus.runtime import manifest
from djbus.store import outcomes, upkeep
from djbus.store.fleet.declarations import Declared
from djbus.store.outcomes import Setback
from tests.limits.desk import Desk, ids, versions
from tests.project.tasks import mark, noop
from tests.support.jobs import row
from tests.tasks import framework

pytestmark = pytest.mark.django_db

KEY = "concurrency:k"
alone = noop.using(concurrency=Concurrency(1, "k"))


@djbus.task(concurrency=Concurrency(1, "k"), rate_limit=RateLimit(2, 3600, "r"))
def declared():
    pass


def test_waiters_start_in_priority_then_age_order():
    desk = Desk()
    alone.enqueue()
    held = desk.claim()
    old, urgent, young = (alone.using(priority=n).enqueue() for n in (0, 5, 0))
    assert desk.claim() == []

    order = []
    while held := desk.finish(*held):
        order.append(ids(held))

    assert order == [ids([urgent]), ids([old]), ids([young])]


@pytest.mark.parametrize("fate", ["cancelled", "expired", "rate", "order", "task paused"])
def test_woken_job_that_does_not_take_its_slot_passes_it_on(fate):
    desk, other = Desk(), mark.using(concurrency=Concurrency(1, "k"))
    rate, order = {"rate_limit": RateLimit(1, 3600, "r")}, {"ordered": Ordered("o", "skip")}
    noop.using(**order).enqueue()
    [earlier] = desk.claim()
    desk.bury(earlier)
    alone.enqueue()
    [holder] = desk.claim()
    second = other.using(**{"rate": rate, "order": order, "expired": {"expires": 60}}.get(fate, {}))
    woken, third = second.enqueue("second"), alone.enqueue()
    desk.claim()
    desk.finish(holder, limit=0)
    assert (row(woken).state, row(third).state) == ("ready", "blocked")

    if fate == "cancelled":
        djbus.cancel(woken)
    elif fate == "expired":
        testing.advance(61)
    elif fate == "task paused":
        djbus.pause(task=mark)
    elif fate == "order":
        djbus.redrive(earlier.id)
    else:
        noop.using(queue_name="elsewhere", **rate).enqueue()
        Desk(queue="elsewhere").claim()
    started = desk.claim()
    # The end of a waiting job names its keys in a hint.
    desk.wake(*[KEY] * (fate in ("cancelled", "expired")))

    assert ids([third]) == [job for job in ids(started + desk.claim()) if job != earlier.id]


def test_new_job_does_not_pass_a_waiter_when_the_one_before_it_is_paused():
    desk = Desk()
    alone.enqueue()
    [holder] = desk.claim()
    mark.using(concurrency=Concurrency(1, "k")).enqueue("paused")
    waiter = alone.enqueue()
    desk.claim()
    djbus.pause(task=mark)
    alone.enqueue()

    started = desk.finish(holder)
    desk.wake()

    assert ids(started + desk.claim()) == ids([waiter])


def test_waiter_on_a_queue_that_nobody_serves_gives_way_after_two_seconds():
    desk = Desk()
    alone.enqueue()
    [holder] = desk.claim()
    alone.using(queue_name="unserved").enqueue()
    Desk(queue="unserved").claim()
    served = alone.enqueue()
    assert desk.finish(holder) == []

    testing.advance(2.1)
    waking.sweep_all(desk.link)

    assert ids(desk.claim()) == ids([served])


def test_written_off_holder_that_finishes_late_frees_no_slot():
    desk = Desk()
    job, waiter = alone.enqueue(), alone.enqueue()
    [lost] = desk.claim()
    outcomes.settle(desk.link, [Setback(lost.id, lost.number, "crashed")])
    [rerun] = desk.claim()

    assert desk.finish(lost) == []

    assert (row(job).slot, row(waiter).state) == (1, "blocked")
    assert ids(desk.finish(rerun)) == ids([waiter])


def test_job_between_attempts_holds_no_slot():
    desk = Desk()
    failing, waiter = alone.enqueue(), alone.enqueue()
    [first] = desk.claim()

    assert ids(desk.fail(first, delay=60)) == ids([waiter])

    testing.advance(61)
    assert (desk.claim(), row(failing).state, row(failing).attempts) == ([], "blocked", 1)


def test_blocked_job_expires():
    desk = Desk()
    alone.enqueue()
    late, patient = alone.using(expires=timedelta(minutes=1)).enqueue(), alone.enqueue()
    [holder] = desk.claim()
    upkeep.shift_time(desk.link, 61)

    started = desk.finish(holder)
    desk.wake()

    assert ids(started + desk.claim()) == ids([patient])
    assert upkeep.expire(desk.link) == ids([late])
    assert FinishedJob.objects.get(pk=late.id).outcome == "expired"


def test_limits_changed_in_a_deploy_apply_to_jobs_that_wait():
    def deploy(**sizes):
        limits = [Declared("limits", declared.module_path, sizes)]
        manifest.declare(Caller(), str(sizes), "", 600, limits)
        waking.sweep_all(desk.link)

    desk = Desk()
    djbus.enqueue_many([djbus.job(declared)] * 20)
    held = desk.claim()
    assert len(held) == 1

    deploy(size=5, count=3, per=3600)
    held += desk.park_all()
    assert len(held) == 3
    deploy(size=5, count=100, per=3600)
    held += desk.park_all()
    assert len(held) == 5
    deploy(size=2, count=100, per=3600)
    assert desk.finish(*held[:3]) + desk.park_all() == []
    assert len(desk.finish(*held[3:]) + desk.park_all()) == 2


def test_job_that_finds_its_key_full_is_discarded_on_record_and_announced(
    django_capture_on_commit_callbacks,
):
    def record(signal, task_result, **_):
        received.append((signal, task_result.id, task_result.status))

    received, both = [], [signals.job_discarded, framework.signals.task_finished]
    alone.enqueue()
    Desk().claim()
    extra = noop.using(concurrency=Concurrency(1, "k", when_full="discard")).enqueue()
    for signal in both:
        signal.connect(record)

    with django_capture_on_commit_callbacks(execute=True):
        assert testing.drain() == 0

    ended = FinishedJob.objects.get(pk=extra.id)
    assert (ended.outcome, ended.cause, ended.attempts) == ("discarded", "key_full", 0)
    assert sorted(received, key=lambda one: both.index(one[0])) == [
        (signal, extra.id, "FAILED") for signal in both
    ]


def test_key_of_ten_kilobytes_works_and_is_told_from_its_neighbour():
    desk = Desk()
    for ending in "aab":
        noop.using(concurrency=Concurrency(1, "é" * 5000 + ending)).enqueue()

    held = desk.claim()

    assert (len(held), len(desk.finish(*held))) == (2, 1)


def test_sweeps_rewrite_no_waiter_and_remove_only_the_locks_that_are_not_in_use():
    desk = Desk()
    djbus.enqueue_many(
        djbus.job(noop.using(concurrency=Concurrency(1, f"s{n}"), ordered=Ordered(f"s{n}")))
        for n in range(1100)
    )
    desk.finish(*desk.park_all())
    djbus.enqueue_many([djbus.job(alone)] * 5 + [djbus.job(noop.using(ordered=Ordered("o")))])
    noop.using(rate_limit=RateLimit(1, 60, "r")).enqueue()
    held = desk.claim()
    before = versions()

    waking.sweep_all(desk.link)

    assert versions() == before
    assert {lock.name for lock in Lock.objects.all()} == {KEY, "order:o", "rate:r"}
    while held := desk.finish(*held):
        continue
    testing.advance(61)
    waking.sweep_all(desk.link)
    assert (Job.objects.count(), Lock.objects.count()) == (0, 0)
