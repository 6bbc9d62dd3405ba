import os
import signal

import djbus
from tests.project import endless
from tests.project.signal_log import STARTUP, signals_about
from tests.project.tasks import hold
from tests.support.jobs import LEASE, dead, failures, returned, row
from tests.support.waiting import wait_for

once = hold.using(on_interrupt="dead")


def assert_waits_for_an_operator(job, ledger):
    dead_job = dead(job)
    assert (dead_job.cause, dead_job.error_class) == ("interrupted", "djbus.exceptions.WorkerLost")
    assert len(ledger.starts(job.args[0])) == 1
    wait_for(lambda: signals_about(ledger, job) == ["job_interrupted"])


def test_shutdown_tells_jobs_and_gives_each_group_its_own_drain_time(runbus, ledger):
    groups = {
        "hasty": {"queues": "default", "threads": 3},
        "patient": {"queues": "slow", "drain": 600},
    }
    saving, rerun, cut = endless.until.enqueue("stopping"), hold.enqueue("a"), once.enqueue("b")
    slow = once.using(queue_name="slow").enqueue("slow")
    unstarted = once.enqueue("unstarted")
    host = runbus("--only", "workers", DJBUS={"DRAIN": 1, "WORKERS": groups}, startup=STARTUP)
    wait_for(lambda: len(ledger.starts()) == 4)
    assert not ledger.ends()

    host.signal(signal.SIGTERM)

    assert returned(saving)
    assert_waits_for_an_operator(cut, ledger)
    assert (row(rerun).state, row(rerun).attempts, failures(rerun)) == ("ready", 0, [])
    wait_for(lambda: signals_about(ledger, rerun) == ["job_interrupted"])
    assert row(slow).state == "running"
    ledger.release("slow")
    assert returned(slow)
    assert host.wait() == 0
    assert (row(unstarted).state, signals_about(ledger, unstarted)) == ("ready", [])


def test_job_that_must_not_rerun_is_dead_after_a_crash_or_the_loss_of_its_host(runbus, ledger):
    host = runbus("--only", "workers", DJBUS={"LEASE": LEASE}, startup=STARTUP)
    crashed, rerun = once.enqueue("crashed"), hold.enqueue("rerun")
    [start, _] = wait_for(lambda: ledger.starts()[1:] and ledger.starts())

    os.kill(start.pid, signal.SIGKILL)

    assert_waits_for_an_operator(crashed, ledger)
    ledger.release("rerun")
    assert returned(rerun) != start.pid
    assert signals_about(ledger, rerun) == ["job_interrupted"]
    ledger.release("crashed")
    djbus.redrive(crashed)
    assert returned(crashed)

    lost = once.enqueue("lost")
    wait_for(lambda: ledger.starts("lost"))
    host.kill()
    runbus("--only", "scheduler", DJBUS={"LEASE": LEASE}, startup=STARTUP)

    assert_waits_for_an_operator(lost, ledger)
