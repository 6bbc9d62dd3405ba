import os
import random
import sys
import threading
from contextlib import suppress

import pytest
from django.db import transaction

import djbus
from djbus.exceptions import JobTimeout
from djbus.models import Breaker, Job
from djbus.runtime.process.job_slot import JobSlot
from djbus.runtime.process.shared_state import SharedState
from djbus.store.claims import Claim
from tests.project import endless
from tests.project.models import Note
from tests.project.signal_log import STARTUP, signals_about
from tests.project.tasks import hold, mark, write_note
from tests.support.commands import has_ended
from tests.support.databases import query
from tests.support.jobs import dead, failures, returned, row
from tests.support.waiting import stays_true, wait_for

timed = endless.run.using(timeout=0.5)


def assert_timed_out(job, place):
    dead_job = dead(job)
    assert dead_job.error_class == "djbus.exceptions.JobTimeout"
    assert f"timeout of 0.5 s, in {place} (endless.py, line" in dead_job.message
    assert f"in {place}\n" in failures(job)[-1].traceback
    return dead_job


def alone(task, *args):
    with transaction.atomic():
        job = task.enqueue(*args)
        Job.objects.filter(pk=job.id).update(crashes=2)
    return job


def test_timeout_interrupts_code_queries_and_coroutines_and_the_process_goes_on(runbus, ledger):
    jobs = {
        "loop": timed.using(max_attempts=2, backoff=0).enqueue("loop"),
        "query": timed.enqueue("query"),
        "idle": endless.idle.using(timeout=0.5).enqueue("idle"),
    }
    atomic = endless.write_and_run.using(timeout=0.5)
    in_query, swallowing = atomic.enqueue("query"), atomic.enqueue("swallow_once")
    awaiting = endless.call.using(timeout=0.5).enqueue("query")

    runbus("--only", "workers", "--threads", 2, startup=STARTUP)

    for place, job in [*jobs.items(), ("query", in_query), ("loop", swallowing)]:
        assert_timed_out(job, place)
    assert_timed_out(awaiting, "call")
    assert not Note.objects.exists()
    assert ledger.entries("cleaned up")
    assert not query("SELECT FROM pg_stat_activity WHERE query = %s", [endless.QUERY])
    signals = ["job_timed_out", "job_retrying", "job_timed_out"]
    wait_for(lambda: signals_about(ledger, jobs["loop"]) == signals)

    for job in [write_note.using(max_attempts=1).enqueue("after") for _ in range(6)]:
        returned(job)
    assert len({entry.pid for entry in ledger.starts()}) == 1


def test_stuck_job_keeps_its_slot_until_its_neighbours_end_and_its_process_is_gone(runbus, ledger):
    key = djbus.Concurrency(1, key="shared")
    neighbour = hold.enqueue("neighbour")
    in_c = timed.using(concurrency=key).enqueue("sleep")
    swallowing = timed.using(max_attempts=2, backoff=0).enqueue("swallow")
    follower = mark.using(concurrency=key).enqueue("follower")

    runbus(DJBUS={"GRACE": 0.5, "BREAKER": {"failures": 99}}, startup=STARTUP)

    [old] = wait_for(lambda: ledger.starts("sleep"))
    wait_for(lambda: "being replaced" in str(djbus.why(neighbour)))
    ledger.release("brief")
    assert returned(hold.enqueue("brief")) != old.pid
    stays_true(lambda: len(ledger.starts()) == 4 and row(in_c).state == "running", 0.5)

    ledger.release("neighbour")

    assert (returned(neighbour), failures(neighbour)) == (old.pid, [])
    wait_for(lambda: ledger.starts("follower") or ledger.starts("swallow")[1:])
    assert has_ended(old.pid)
    assert "its process was ended" in assert_timed_out(in_c, "sleep").message
    assert returned(follower)
    assert assert_timed_out(swallowing, "loop").attempts == 2
    wait_for(lambda: signals_about(ledger, in_c) == ["job_timed_out"])

    assert_timed_out(timed.enqueue("hold_the_gil"), "hold_the_gil")
    wait_for(lambda: Breaker.objects.get().failures == 4)


def test_programs_of_a_stuck_job_end_with_its_process(runbus, ledger):
    job = timed.enqueue("await_program")

    runbus("--only", "workers", DJBUS={"GRACE": 0.1})

    assert "its process was ended" in dead(job).message
    [programs] = ledger.entries("programs")
    wait_for(lambda: all(map(has_ended, programs.pids)), timeout=5)


def test_job_in_a_process_of_its_own_times_out_and_can_be_cancelled(runbus, ledger):
    willing, stuck = alone(timed, "loop"), alone(timed, "sleep")
    cancelled = alone(endless.run.using(timeout=600), "swallow")

    host = runbus("--only", "workers", DJBUS={"GRACE": 0.5}, startup=STARTUP)
    wait_for(lambda: ledger.starts("swallow"))
    djbus.cancel(cancelled)

    assert "was ended" not in assert_timed_out(willing, "loop").message
    assert "was ended" in assert_timed_out(stuck, "sleep").message
    wait_for(lambda: signals_about(ledger, cancelled) == ["job_cancelled"])
    assert (djbus.why(cancelled).code, failures(cancelled)) == ("cancelled", [])
    wait_for(
        lambda: signals_about(ledger, willing) == signals_about(ledger, stuck) == ["job_timed_out"]
    )
    wait_for(lambda: all(has_ended(entry.pid) for entry in ledger.starts()))
    assert "is replaced" not in host.log


@pytest.fixture
def slot():
    descriptor = SharedState.allocate(1)
    slot = JobSlot(SharedState(descriptor), 0)
    os.close(descriptor)
    slot.attach(set())
    return slot


def claim_of(number):
    return Claim(number, *[None] * (len(Claim._fields) - 1))


def test_interruption_never_lands_outside_the_job_that_it_was_meant_for(slot):
    aimed, hit, done = [], [], threading.Event()

    def work(rounds):
        sum(n for n in range(rounds))
        if rounds % 3 == 0:
            raise KeyError

    def interrupt():
        while not done.is_set():
            if (claim := slot.claim) and slot.interrupt(claim, JobTimeout(claim.id)):
                aimed.append((claim.id, claim.id))

    interval, monitor = sys.getswitchinterval(), threading.Thread(target=interrupt)
    sys.setswitchinterval(1e-5)
    monitor.start()
    try:
        for number in range(1, 100_000):
            try:
                with suppress(KeyError):
                    slot.call(claim_of(number), work, [random.randrange(60)], {})
            except JobTimeout as error:
                hit.append((number, *error.args))
                if len(hit) == 100:
                    break
    finally:
        done.set()
        monitor.join()
        sys.setswitchinterval(interval)

    assert hit
    assert hit == aimed


def test_coroutine_that_is_interrupted_before_its_first_step_never_runs(slot, monkeypatch):
    claim, run_coroutine, ran = claim_of(1), slot.run_coroutine, []

    async def task():
        ran.append(True)

    async def run_late(work):
        assert slot.interrupt(claim, JobTimeout())
        await run_coroutine(work)

    monkeypatch.setattr(slot, "run_coroutine", run_late)

    with pytest.raises(JobTimeout):
        slot.call_async(claim, task())
    assert not ran
