import random
import signal
import time

import pytest

import djbus
from djbus.models import DeadJob, FinishedJob, Job, Process
from tests.project.misbehaving import hold_gil
from tests.project.tasks import hold, mark
from tests.support.commands import WORKERS_ONLY, has_ended
from tests.support.jobs import LEASE, failures, returned, row
from tests.support.waiting import stays_true, wait_for


def start_draining(host, number=signal.SIGTERM, group=False):
    host.signal(number, group=group)
    wait_for(lambda: any(process.draining for process in host.processes()))


def assert_handed_back(job):
    waiting = row(job)
    assert (waiting.state, waiting.attempts, waiting.crashes) == ("ready", 0, 0)
    assert not any(failure.spent for failure in failures(job))


@pytest.mark.parametrize("group", [False, True], ids=["supervisor", "group"])
def test_sigterm_at_any_moment_loses_no_job_and_spends_no_attempt(site, ledger, group):
    chance, project, enqueued = random.Random(group), site(), 0
    for moment in range(6):
        names = range(enqueued, enqueued + 1000 - Job.objects.count())
        durations = chance.choices([0, 0.002, 0.05], weights=[90, 9, 1], k=len(names))
        djbus.enqueue_many(map(djbus.job, [mark] * len(names), names, durations))
        enqueued += len(names)
        size = ledger.size()

        # A scheduler takes part in one early and one late moment.
        host = project.runbus() if moment < 2 else project.runbus(WORKERS_ONLY)
        # The first and the last moment fall while the children are still starting.
        if moment % 5 == 0:
            wait_for(lambda host=host: host.output)
            time.sleep(chance.uniform(0, 0.5))
        else:
            wait_for(lambda size=size: ledger.size() > size)
            time.sleep(chance.uniform(0, 0.15))
        host.signal(signal.SIGTERM, group=group)

        assert host.wait() == 0
        assert "Traceback" not in host.log
        assert not Job.objects.exclude(state="ready", attempts=0, crashes=0).exists()
        assert (failures(), DeadJob.objects.count(), Process.objects.count()) == ([], 0, 0)
        started, finished = ledger.started(), FinishedJob.objects.count()
        assert len(started) == len(set(started)) == finished
        assert finished + Job.objects.count() == enqueued


@pytest.mark.parametrize(
    ("number", "group"), [(signal.SIGTERM, False), (signal.SIGINT, True)], ids=["term", "ctrl-c"]
)
def test_drain_finishes_running_jobs_and_starts_no_others(runbus, ledger, number, group):
    host = runbus("--threads", 1).registered()
    children = [process.pid for process in host.processes()]
    running = hold.enqueue("running")
    wait_for(ledger.starts)
    waiting = mark.enqueue("waiting")

    start_draining(host, number, group)
    stays_true(lambda: host.status is None, 0.5)
    ledger.release("running")

    assert host.wait() == 0
    assert returned(running)
    assert ledger.started() == ["running"]
    assert_handed_back(waiting)
    assert all(map(has_ended, children))
    assert "Traceback" not in host.log


def test_job_that_outlasts_the_lease_but_not_the_drain_runs_once(runbus, ledger):
    options = {"LEASE": LEASE, "DRAIN": 600}
    leaving = runbus(WORKERS_ONLY, DJBUS=options)
    job = hold.enqueue("long")
    [start] = wait_for(ledger.starts)
    runbus("--only", "scheduler", DJBUS=options).registered(workers=0)

    start_draining(leaving)
    stays_true(lambda: leaving.workers() and len(ledger.starts()) == 1, 2 * LEASE)
    ledger.release("long")

    assert leaving.wait() == 0
    assert returned(job) == start.pid
    assert failures() == []


@pytest.mark.parametrize(
    "job",
    [djbus.job(hold, "endless"), djbus.job(hold_gil, "endless", 600)],
    ids=["waiting", "holding the GIL"],
)
def test_job_goes_back_uncharged_when_the_drain_time_is_up(runbus, ledger, job):
    host = runbus(WORKERS_ONLY, DJBUS={"DRAIN": 1})
    djbus.enqueue_many([job])
    [start] = wait_for(ledger.starts)

    signalled_at = time.monotonic()
    assert host.stop() == 0

    assert time.monotonic() - signalled_at >= 1
    assert has_ended(start.pid)
    assert_handed_back(Job.objects.get())
    assert not Process.objects.exists()


def test_repeated_sigterms_cancel_no_drain_and_spoil_no_exit(runbus, ledger):
    host = runbus(WORKERS_ONLY, DJBUS={"DRAIN": 600})
    job = hold.enqueue("long")
    [start] = wait_for(ledger.starts)

    def survives_another():
        host.signal(signal.SIGTERM, group=True)
        return host.status is None

    start_draining(host)
    stays_true(survives_another, 0.5)
    ledger.release("long")
    wait_for(lambda: not survives_another())

    assert (host.status, returned(job), failures()) == (0, start.pid, [])
    assert "ERROR" not in host.log


def test_second_ctrl_c_stops_at_once(runbus, ledger):
    host = runbus(WORKERS_ONLY, DJBUS={"DRAIN": 600})
    job = hold.enqueue("endless")
    [start] = wait_for(ledger.starts)
    start_draining(host, signal.SIGINT, group=True)

    host.signal(signal.SIGINT, group=True)

    host.wait()
    assert has_ended(start.pid)
    assert_handed_back(job)
