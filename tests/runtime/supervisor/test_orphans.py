import os
import signal
import socket
from contextlib import suppress

import psutil
import pytest

from djbus.models import Job
from tests.project import endless
from tests.project.tasks import hold
from tests.support.commands import WORKERS_ONLY, has_ended
from tests.support.waiting import wait_for


@pytest.fixture
def programs(ledger):
    """Waits for the nth job to start its programs, and gives their parent's pid and theirs."""
    seen = []

    def of(n):
        [entry] = wait_for(lambda: ledger.entries("programs")[n : n + 1])
        seen.extend(map(psutil.Process, entry.pids))
        return entry.pid, entry.pids

    yield of
    for program in seen:
        with suppress(psutil.Error):
            program.kill()


def test_programs_of_a_killed_worker_end_before_the_rerun_and_no_others_do(runbus, programs):
    for _ in range(2):
        endless.run.enqueue("await_program")
    runbus(WORKERS_ONLY, "--processes", 2, "--threads", 1)
    (worker, doomed), (_, spared) = programs(0), programs(1)

    os.kill(worker, signal.SIGKILL)

    programs(2)
    assert all(map(has_ended, doomed))
    assert not any(map(has_ended, spared))


@pytest.mark.parametrize("killed", ["own process", "worker"])
def test_programs_of_a_job_in_a_process_of_its_own_end_too(runbus, programs, killed):
    endless.run.enqueue("await_program")
    Job.objects.update(crashes=2)
    host = runbus(WORKERS_ONLY, DJBUS={"DRAIN": 0})
    solo, doomed = programs(0)

    os.kill(psutil.Process(solo).ppid() if killed == "worker" else solo, signal.SIGKILL)

    wait_for(lambda: all(map(has_ended, doomed)), timeout=10)
    assert host.stop() == 0


def test_programs_end_when_the_supervisor_is_killed_and_no_others_do(runbus, programs):
    endless.run.enqueue("await_program")
    runbus(WORKERS_ONLY, "--threads", 1)
    _, spared = programs(0)
    for how in ("await_program", "await_daemon", "await_unmarked"):
        endless.run.enqueue(how)
    host = runbus(WORKERS_ONLY, "--threads", 3)
    doomed = [pid for n in (1, 2, 3) for pid in programs(n)[1]]

    host.signal(signal.SIGKILL)

    wait_for(lambda: "left running were killed" in host.log)
    wait_for(lambda: all(map(has_ended, doomed)), timeout=20)
    assert not any(map(has_ended, spared))
    assert Job.objects.filter(state="running").count() == 4


@pytest.mark.parametrize("trouble", ["down", "silent"])
def test_outage_keeps_no_worker_or_program_of_a_killed_supervisor(
    runbus, ledger, proxy, programs, trouble
):
    endless.run.enqueue("await_program")
    hold.enqueue("unstored")
    host = runbus(WORKERS_ONLY, DATABASES={"default": proxy.database}, DJBUS={"LEASE": 4})
    worker, doomed = programs(0)
    wait_for(lambda: "unstored" in ledger.started())

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if trouble == "silent":
            deaf.listen()
        proxy.redirect(deaf.getsockname()[1])
        for link in proxy.links():
            link.close()
        ledger.release("unstored")
        wait_for(ledger.ends)
        host.signal(signal.SIGKILL)

        wait_for(lambda: all(map(has_ended, [worker, *doomed])), timeout=20)


def test_daemon_of_a_job_that_outlasts_the_drain_ends_with_it(runbus, programs):
    endless.run.enqueue("await_daemon")
    host = runbus(WORKERS_ONLY, DJBUS={"DRAIN": 0})
    _, [daemon] = programs(0)

    assert host.stop() == 0

    wait_for(lambda: has_ended(daemon), timeout=10)
