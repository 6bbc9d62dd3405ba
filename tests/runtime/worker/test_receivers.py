from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import transaction
from django.db.models.functions import Now

import djbus
from djbus import compat, signals, testing
from djbus.db.caller import Caller
from djbus.models import DeadJob, FinishedJob, Job
from djbus.operations import entries, processes, queues, steps
from djbus.runtime.process import rescue
from djbus.store import claims, positions
from djbus.store.fleet import processes as fleet
from djbus.tasks.execution import retry_policy
from tests.project.tasks import fail, mark
from tests.support.waiting import wait_for
from tests.telemetry.traced import crash

HOSTILE = """
import asyncio, functools
from django.dispatch import Signal
from djbus import compat, signals
from tests.project.ledger import Ledger

class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError

def throw(error):
    raise error

def record(name, /, **facts):
    Ledger().record("signal", name)

for name, signal in {**vars(signals), **vars(compat.task_signals)}.items():
    if isinstance(signal, Signal) and name != "setting_changed":
        for kind in (Unprintable, SystemExit, KeyboardInterrupt, asyncio.CancelledError):
            signal.connect(lambda kind=kind, **facts: throw(kind), weak=False)
            async def later(kind=kind, **facts):
                raise kind
            signal.connect(later, weak=False)
        signal.connect(functools.partial(lambda **facts: 1 / 0), weak=False)
        signal.connect(functools.partial(record, name), weak=False)
"""


def test_no_kind_of_failing_receiver_breaks_any_process(runbus, ledger):
    mark.enqueue("fine")
    fail.using(max_attempts=2, backoff=0).enqueue("doomed")
    mark.using(delay=60, expires=0.01).enqueue("late")
    unknown = Job.objects.filter(pk=mark.enqueue("unknown").id)
    unknown.update(task="shop.tasks.newer")
    host = runbus(
        code={"listening/tasks.py": HOSTILE},
        INSTALLED_APPS=["djbus", "tests.project", "listening"],
        DJBUS={
            "REVISION": "r1",
            "DEPLOY_TASKS": {"warm": {"task": mark.module_path, "args": ["warm"]}},
        },
    )
    wait_for(lambda: FinishedJob.objects.count() == 3 and DeadJob.objects.exists())
    # The crash must not fall among the receivers of another job.
    wait_for(lambda: unknown.filter(state="scheduled").update(run_at=Now() + timedelta(hours=1)))
    wait_for(lambda: len(ledger.entries("signal", "job_postponed")) == unknown.get().claim)
    wait_for(lambda: len(ledger.entries("signal", "task_finished")) == 4)
    wait_for(lambda: host.log.count("The receiver") == 9 * len(ledger.entries("signal")))
    assert "A new" not in host.log
    crash.enqueue()
    wait_for(lambda: len(ledger.entries("signal", "job_died")) == 2)
    assert host.stop() == 0

    assert host.log.count("A new") == 1
    received = [entry.name for entry in ledger.entries("signal")]
    assert set(received) == {
        *("task_enqueued", "task_started", "task_finished", "deploy_task_enqueued"),
        *("job_retrying", "job_died", "job_expired", "job_postponed", "job_interrupted"),
        *("process_initialized", "process_started", "process_stopped"),
        *("supervisor_started", "supervisor_draining", "supervisor_stopped"),
    }
    assert host.log.count("The receiver") == 9 * len(received)


@pytest.fixture
def received():
    found = []
    everything = {**vars(signals), **vars(compat.task_signals)}
    names = {one: name for name, one in everything.items() if type(one) is type(signals.job_died)}

    def receive(signal, **facts):
        found.append(names[signal])

    for signal in names:
        signal.connect(receive)
    yield found
    for signal in names:
        signal.disconnect(receive)


@pytest.mark.django_db(transaction=True)
def test_signals_of_actions_wait_for_the_commit(received, ledger):
    dead, done = fail.using(max_attempts=1).enqueue("dead"), mark.enqueue("done")
    testing.drain(raise_errors=False)
    waiting = mark.using(delay=timedelta(hours=1)).enqueue("waiting")
    received.clear()

    def act():
        djbus.redrive(dead)
        djbus.run_now(waiting)
        djbus.cancel(waiting)
        steps.enqueue_again([int(done.id)])
        djbus.pause("mail")
        djbus.resume("mail")
        queues.delete("mail", "ann")

    with transaction.atomic():
        with suppress(ZeroDivisionError), transaction.atomic():
            act()
            raise ZeroDivisionError
        act()
        assert received == []

    assert received == [
        *("job_redriven", "job_hurried", "job_cancelled", "task_finished", "task_enqueued"),
        *("queue_paused", "queue_resumed", "queue_deleted"),
    ]


def test_running_job_that_is_asked_to_stop_and_then_lost(db, received):
    job, caller = mark.enqueue("held"), Caller()
    claim_range = claims.Range("default", Job.objects.get().position, positions.END)
    caller.run(claims.request("gone", 1, [claim_range], registered=False))
    received.clear()

    djbus.cancel(job)
    orphans = fleet.orphans(caller, 0, 10)
    stored = rescue.store(
        caller, {one.job: retry_policy.after_crash(one.job, "Gone") for one in orphans}
    )
    rescue.announce_lost(orphans, stored)
    rescue.announce(caller, stored)

    assert orphans[0].job.queue == "default"
    assert received == ["job_cancel_requested", "process_lost", "job_cancelled", "task_finished"]


def test_commands_and_switches_send_signals(db, received):
    fleet.beat(Caller(), [fleet.Registration("w", None, "worker", "host", 1, "")], 20)
    djbus.schedule("nightly", djbus.job(mark, "x"), timedelta(hours=1))

    processes.send_command("w", "quiet", "ann")
    for on in (False, False, True):
        entries.switch("recurring", "nightly", "ann", on=on)

    assert received == ["process_ordered", "entry_disabled", "entry_enabled"]


def test_ctrl_c_in_a_receiver_still_stops_a_shell(db):
    def interrupt(**facts):
        raise KeyboardInterrupt

    signals.queue_paused.connect(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            djbus.pause("mail")
    finally:
        signals.queue_paused.disconnect(interrupt)
