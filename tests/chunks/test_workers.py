"""Chunks in real workers: crashes, timeouts and cancelling."""

from django.db import transaction

import djbus
from djbus.models import DeadJob
from tests.project.chunking import act, await_each
from tests.support.jobs import all_ended, dead, ended, failures, returned
from tests.support.waiting import wait_for


def enqueue(task, *items):
    with transaction.atomic():
        return {item: task.enqueue(item) for item in items}


def calls(ledger):
    return [start.items for start in ledger.starts()]


def assert_unharmed(jobs):
    for item, job in jobs.items():
        assert returned(job) == item.upper()
        assert job.attempts == 1


def test_item_that_crashes_dies_alone(runbus, ledger):
    before = enqueue(act, "a", "b", "c", "d")
    crashing = enqueue(act, "e", "f", "crash", "g")
    after = enqueue(act, "h", "i", "j", "k")
    bus = runbus("--threads", "1", DJBUS={"GRACE": 0.2})
    assert dead(crashing.pop("crash")).cause == "crashed"
    assert bus.log.count("and 3 more items were lost") == 1
    assert_unharmed(before | crashing | after)
    assert all(failures(job) for job in crashing.values())
    assert not any(failures(job) for job in (before | after).values())
    assert calls(ledger).count(list(before)) == 1


def test_stuck_chunk_is_split_and_a_cancel_spares_the_neighbours(runbus, ledger):
    runbus("--threads", "2", DJBUS={"GRACE": 0.2})
    partly = enqueue(act, "hold-1", "a", "b", "c")
    wholly = enqueue(act, "hold-2", "d", "e", "f")
    wait_for(lambda: len(calls(ledger)) == 2)
    for job in [partly["hold-1"], *wholly.values()]:
        djbus.cancel(job)
    assert {djbus.why(ended(job)).code for job in wholly.values()} == {"cancelled"}
    ledger.release("hold-1")
    assert_unharmed(partly)
    assert len(calls(ledger)) == 2

    stuck = enqueue(act.using(timeout=0.3), "g", "stuck", "h", "i")
    assert dead(stuck.pop("stuck")).error_class.endswith("JobTimeout")
    assert_unharmed(stuck)


def test_burst_on_an_event_loop_splits_chunks_that_time_out(site, ledger):
    awaited = enqueue(await_each.using(timeout=0.3), "ab", "", "slow")
    threaded = enqueue(act.using(timeout=0.3), "a", "slow")
    site(DJBUS={"WORKERS": {"loop": {"threads": 1, "coroutines": 4}}}).manage("runbus", "--burst")
    all_ended()
    assert list(awaited) in calls(ledger)
    assert (returned(awaited["ab"]), returned(threaded["a"])) == (0.5, "A")
    errors = sorted(job.error_class.rpartition(".")[2] for job in DeadJob.objects.all())
    assert errors == ["JobTimeout", "JobTimeout", "ZeroDivisionError"]
