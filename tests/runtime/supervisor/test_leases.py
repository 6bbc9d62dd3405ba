import signal

import pytest

from djbus.models import FinishedJob, Process
from tests.project.misbehaving import hold_gil
from tests.project.tasks import hold, mark
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import LEASE, failures, returned, row
from tests.support.waiting import stays_true, wait_for

OPTIONS = {"LEASE": LEASE}


def test_every_process_has_a_row_that_beats_until_it_stops(runbus):
    host = runbus("--threads", 3, "--queues", "a,b*", DJBUS={**OPTIONS, "REVISION": "r1"})
    before = {process.role: process for process in host.registered().processes()}

    assert set(before) == {"supervisor", "scheduler", "worker"}
    assert (before["worker"].threads, before["worker"].queues) == (3, ["a", "b*"])
    assert {process.revision for process in before.values()} == {"r1"}
    for process in before.values():
        later = Process.objects.filter(pk=process.pk, beat_at__gt=process.beat_at + process.lease)
        wait_for(later.exists)
    assert host.stop() == 0
    assert not Process.objects.exists()


def test_task_that_holds_the_gil_for_three_leases_runs_once(runbus, ledger):
    runbus(DJBUS=OPTIONS).registered()

    returned(hold_gil.enqueue("greedy", 3 * LEASE))

    assert ledger.started() == ["greedy"]
    assert failures() == []


def test_host_is_judged_by_its_own_lease(runbus, ledger):
    patient = runbus(WORKERS_ONLY, DJBUS={"LEASE": 600})
    job = hold.enqueue("long")
    [start] = wait_for(ledger.starts)
    runbus("--only", "scheduler", DJBUS=OPTIONS).registered(workers=0)

    stays_true(lambda: patient.workers() and len(ledger.starts()) == 1, 2 * LEASE)

    ledger.release("long")
    assert returned(job) == start.pid


@pytest.mark.parametrize("rerun", ["running", "finished"])
def test_late_finish_of_a_written_off_host_changes_nothing(runbus, ledger, rerun):
    frozen = runbus(
        WORKERS_ONLY, "--threads", 1, "--queues", "default,own", DJBUS=OPTIONS
    ).registered()
    job = hold.enqueue("long")
    [first] = wait_for(ledger.starts)
    runbus("--queues", "default", DJBUS=OPTIONS)

    frozen.signal(signal.SIGSTOP, group=True)
    [second] = wait_for(lambda: ledger.starts()[1:])
    wait_for(lambda: not frozen.processes())
    holder = row(job).process
    if rerun == "finished":
        ledger.release(f"long-{second.pid}")
        returned(job)
    ledger.release(f"long-{first.pid}")
    frozen.signal(signal.SIGCONT, group=True)

    frozen.registered()
    # On the one thread of the frozen host, this comes after the late finish.
    assert returned(mark.using(queue_name="own").enqueue("afterwards")) == "afterwards"
    if rerun == "running":
        assert (row(job).state, row(job).process) == ("running", holder)
        ledger.release(f"long-{second.pid}")
    assert returned(job) == second.pid
    assert FinishedJob.objects.get(pk=job.id).process == holder
    assert len(ledger.starts("long")) == 2
    assert [failure.spent for failure in failures()] == [False]


def test_lone_host_that_wakes_from_a_long_freeze_keeps_its_job(runbus, ledger):
    host = runbus(DJBUS=OPTIONS).registered()
    job = hold.enqueue("long")
    [start] = wait_for(ledger.starts)

    host.signal(signal.SIGSTOP, group=True)
    stays_true(lambda: row(job).state == "running", 2 * LEASE)
    host.signal(signal.SIGCONT, group=True)

    stays_true(lambda: len(ledger.starts()) == 1, LEASE)
    ledger.release("long")
    assert returned(job) == start.pid
