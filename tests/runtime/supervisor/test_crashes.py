import os
import signal

import pytest

import djbus
from djbus.models import FinishedJob, Process
from tests.project.misbehaving import end_process
from tests.project.tasks import hold, mark, noop
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import sessions
from tests.support.jobs import LEASE, all_ended, dead, failures, returned
from tests.support.waiting import wait_for


def assert_one_lost_attempt(job, pid):
    [lost] = failures(job)
    assert (lost.error_class, lost.spent) == ("djbus.exceptions.WorkerLost", False)
    assert f":{pid}:" in lost.process


def test_job_of_a_killed_child_runs_again_without_waiting_for_the_lease(runbus, ledger):
    runbus(WORKERS_ONLY, DJBUS={"LEASE": 600})
    job = hold.using(max_attempts=1).enqueue("long")
    [first] = wait_for(ledger.starts)

    os.kill(first.pid, signal.SIGKILL)
    ledger.release("long")

    assert returned(job) != first.pid
    assert_one_lost_attempt(job, first.pid)


def test_job_of_a_killed_child_starts_again_without_a_lease_or_a_poll(runbus, ledger):
    runbus(WORKERS_ONLY, "--processes", 2, DJBUS={"LEASE": 600, "POLL": 600})
    wait_for(lambda: len(sessions("djbus worker")) == 2)
    hold.enqueue("long")
    [first] = wait_for(ledger.starts)

    os.kill(first.pid, signal.SIGKILL)

    [second] = wait_for(lambda: ledger.starts()[1:])
    assert second.pid != first.pid


def test_job_of_a_killed_host_starts_again_on_another(runbus, ledger):
    doomed = runbus(WORKERS_ONLY, DJBUS={"LEASE": LEASE}).registered()
    job = hold.using(max_attempts=1).enqueue("long")
    [first] = wait_for(ledger.starts)
    survivor = runbus(DJBUS={"LEASE": LEASE}).registered()

    doomed.signal(signal.SIGKILL, group=True)

    wait_for(lambda: ledger.starts()[1:])
    ledger.release("long")
    assert returned(job) == survivor.workers()[0].pid
    assert_one_lost_attempt(job, first.pid)
    wait_for(lambda: Process.objects.count() == len(survivor.processes()))


def test_only_host_picks_up_its_jobs_when_started_again_after_a_kill(runbus, ledger):
    host = runbus(WORKERS_ONLY, DJBUS={"LEASE": LEASE})
    job = hold.using(max_attempts=1).enqueue("long")
    [first] = wait_for(ledger.starts)
    host.kill()
    ledger.release("long")

    runbus(DJBUS={"LEASE": LEASE})

    assert returned(job) != first.pid
    assert_one_lost_attempt(job, first.pid)


def test_crash_is_recorded_only_against_the_job_that_had_started(runbus, ledger):
    # The quick jobs in front make the worker reserve those behind the killer.
    djbus.enqueue_many(djbus.job(noop) for _ in range(2000))
    killer = end_process.enqueue("killer", "kill")
    djbus.enqueue_many(djbus.job(noop) for _ in range(500))

    runbus(WORKERS_ONLY, "--threads", 1)

    all_ended()
    assert dead(killer).cause == "crashed"
    assert FinishedJob.objects.count() == 2500
    assert {failure.job_id for failure in failures()} == {int(killer.id)}


@pytest.mark.parametrize("how", ["kill", "exit"])
def test_job_that_kills_its_process_dies_and_its_neighbours_succeed(runbus, ledger, how):
    neighbour = mark.using(max_attempts=1)
    neighbours = [neighbour.enqueue(f"slow-{n}", 0.3) for n in range(3)]
    killer = end_process.enqueue("killer", how)
    neighbours += [neighbour.enqueue(f"slow-{n}", 0.3) for n in range(3, 8)]

    host = runbus(WORKERS_ONLY, "--threads", 4)

    dead_job = dead(killer)
    assert (dead_job.cause, dead_job.error_class) == ("crashed", "djbus.exceptions.WorkerLost")
    assert "process" in dead_job.message
    assert len(ledger.starts("killer")) <= 3
    assert [returned(job) for job in neighbours] == [f"slow-{n}" for n in range(8)]
    assert any(failures(job) for job in neighbours), "no neighbour was caught in a crash"
    assert host.stop() == 0
