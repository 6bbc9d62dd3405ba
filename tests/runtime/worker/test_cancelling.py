import os
import signal

import pytest

import djbus
from djbus import signals, testing
from djbus.db.caller import Caller
from djbus.models import DeadJob, FinishedJob, Job, Process
from djbus.store import claims, outcomes, positions
from djbus.store.claims import Range
from djbus.store.outcomes import Failure, Setback
from tests.project import endless
from tests.project.models import Note
from tests.project.signal_log import STARTUP, signals_about
from tests.project.tasks import noop
from tests.support.commands import has_ended
from tests.support.jobs import ended, failures
from tests.support.waiting import wait_for
from tests.tasks.listening import listening

FAILURE = Failure("builtins.KeyError", "", "")


def test_running_job_is_told_then_interrupted_then_ended_without_notifications(runbus, ledger):
    runbus("--only", "workers", DJBUS={"LISTEN": False, "GRACE": 0.5}, startup=STARTUP)
    willing = endless.until.enqueue("cancelled")
    deaf = [
        endless.write_and_run.using(max_attempts=5).enqueue("query"),
        endless.idle.using(max_attempts=5).enqueue("idle"),
    ]
    wait_for(lambda: len(ledger.starts()) == 3)
    pid = ledger.starts()[0].pid

    worker = Process.objects.filter(role="worker")
    worker.update(stacks_wanted=True)
    stacks = wait_for(lambda: worker.get().stacks)
    for job, place in zip([willing, *deaf], ["until", "query", "idle"], strict=True):
        assert f"in {place}\n" in str(stacks[job.id])

    for job in [willing, *deaf]:
        djbus.cancel(job)
    assert djbus.why(deaf[-1]).code == "cancelling"
    wait_for(ledger.ends)
    for job in deaf:
        ended(job)
    assert not Note.objects.exists()
    assert not has_ended(pid)

    stuck = endless.run.using(max_attempts=5).enqueue("sleep")
    wait_for(lambda: ledger.starts("sleep"))
    djbus.cancel(stuck)
    ended(stuck)
    assert has_ended(pid)

    crashing = endless.run.using(max_attempts=5).enqueue("swallow")
    [start] = wait_for(lambda: ledger.starts("swallow"))
    djbus.cancel(crashing)
    os.kill(start.pid, signal.SIGKILL)

    for job in [willing, *deaf, stuck, crashing]:
        assert djbus.why(ended(job)).code == "cancelled"
        wait_for(lambda job=job: signals_about(ledger, job) == ["job_cancelled"])
    assert len(ledger.starts()) == 5
    assert {failure.job_id for failure in failures()} <= {int(crashing.id)}


@pytest.mark.parametrize(
    "setback",
    [
        ("failed", 5, 0, 1, FAILURE),
        ("dead", 0, 0, 1, FAILURE, "exhausted"),
        ("crashed", 0, 0, None, FAILURE),
        ("snoozed", 5, 0, 1),
        ("unstarted",),
    ],
    ids=lambda setback: setback[0],
)
def test_job_that_was_asked_to_stop_is_cancelled_whatever_setback_comes_first(db, setback):
    limited = noop.using(concurrency=djbus.Concurrency(1))
    job = limited.enqueue()
    request = claims.request("w", 1, [Range("default", 0, positions.END)], registered=False)
    [claim] = claims.receive("w", Caller().run(request)[0]).claims
    limited.enqueue()

    djbus.cancel(job)
    djbus.cancel(job)
    assert testing.drain() == 0
    outcomes.settle(Caller(), [Setback(claim.id, claim.number, *setback)])

    assert FinishedJob.objects.get().outcome == "cancelled"
    assert not DeadJob.objects.exists()
    assert testing.drain(scheduled=True) == 1


@djbus.task
def cancel_itself_and_fail():
    djbus.cancel(djbus.current_job().id)
    raise KeyError


def test_cancelled_job_that_fails_in_a_test_is_announced_as_cancelled(db):
    cancel_itself_and_fail.enqueue()

    with listening(signals.job_cancelled, signals.job_retrying) as entries:
        testing.drain(raise_errors=False)

    assert [entry.signal for entry in entries] == [signals.job_cancelled]
    assert not Job.objects.exists()
