import os
import re
import signal
from pathlib import Path

from tests.project.endless import leave_the_loop_blocked
from tests.project.fleet import WATCHED, hold_gil_in_bursts
from tests.project.tasks import hold, mark
from tests.support.commands import WORKERS_ONLY, has_ended
from tests.support.jobs import LEASE, failures, returned
from tests.support.probes import Probe
from tests.support.waiting import stays_true, wait_for

# A handler runs on the main thread, which is the worker's loop.
WEDGE = """
import signal, time

def wedge_the_loop(*_):
    time.sleep(600)

signal.signal(signal.SIGUSR1, wedge_the_loop)
"""


def test_worker_whose_loop_has_stopped_is_reported_and_then_replaced(runbus, ledger):
    probe = Probe()
    host = runbus(WORKERS_ONLY, *probe.flags, startup=WEDGE, DJBUS={"LEASE": LEASE}, **WATCHED)
    wait_for(probe.is_ready)
    [worker] = host.registered().workers()

    os.kill(worker.pid, signal.SIGUSR1)

    wait_for(lambda: host.workers()[0].condition == "stalled")
    assert (probe.is_ready(), probe.is_live(), has_ended(worker.pid)) == (False, True, False)
    assert returned(mark.enqueue("after")) == "after"
    assert has_ended(worker.pid)
    assert "in wedge_the_loop" in host.log.partition(f"The stacks of {worker.id}")[2]
    assert ledger.entries("process_stalled", worker.id)
    assert [entry.cause for entry in ledger.entries("process_replaced")] == ["stalled"]
    wait_for(probe.is_ready)


def pending_signals(pid):
    """As a mask. Only Linux tells."""
    status = Path(f"/proc/{pid}/status")
    return status.exists() and int(re.search(r"ShdPnd:\s*(\w+)", status.read_text())[1], 16)


def test_event_loop_that_no_job_blocks_and_a_suspended_worker_are_stalls(runbus, ledger):
    host = runbus(WORKERS_ONLY, "--coroutines", 4, DJBUS={"LEASE": LEASE}, **WATCHED)
    returned(leave_the_loop_blocked.enqueue())
    [blocked] = host.workers()

    wait_for(lambda: ledger.entries("process_stalled", blocked.id))
    job = hold.enqueue("held")
    [start] = wait_for(ledger.starts)
    wait_for(lambda: has_ended(blocked.pid))
    assert "in sleep" in host.log.partition(f"The stacks of {blocked.id}")[2]

    os.kill(start.pid, signal.SIGSTOP)

    wait_for(lambda: ledger.entries("process_replaced")[1:])
    assert returned(mark.enqueue("after")) == "after"
    # A dump of its stacks would race with the threads as they wake, and could crash it.
    assert not pending_signals(start.pid)
    os.kill(start.pid, signal.SIGCONT)
    stays_true(lambda: not has_ended(start.pid), 0.6)
    ledger.release("held")
    assert (returned(job), failures()) == (start.pid, [])


def test_frozen_connection_is_a_stall_until_the_worker_reconnects(runbus, proxy, ledger):
    probe = Probe()
    options = {"DATABASES": {"default": proxy.database}, "DJBUS": {"LEASE": 8}, **WATCHED}
    host = runbus(WORKERS_ONLY, *probe.flags, **options)
    returned(mark.enqueue("before"))
    [worker], [link] = host.workers(), proxy.links("djbus worker")

    link.freeze()

    job = mark.enqueue("during")
    wait_for(lambda: probe("/readyz") == (503, "a worker is not up"))
    assert probe.is_live()
    returned(job)
    wait_for(probe.is_ready)
    assert ledger.entries("process_stalled", worker.id)
    assert ledger.starts("during")[0].pid == worker.pid
    wait_for(lambda: not host.workers()[0].condition)


def test_neither_a_task_that_holds_the_gil_nor_a_silent_database_is_a_stall(runbus, proxy, ledger):
    options = {"DATABASES": {"default": proxy.database}, "DJBUS": {"LEASE": 4}, **WATCHED}
    host = runbus(WORKERS_ONLY, **options)

    job = hold_gil_in_bursts.enqueue("bursts", 700)
    wait_for(lambda: ledger.starts("bursts"))
    stays_true(lambda: "stalled" not in host.log, 3)
    ledger.release("bursts")
    returned(job)

    def is_silent_without_a_stall():
        for link in proxy.links():
            link.freeze()
        return "stalled" not in host.log

    proxy.delay = 1
    stays_true(is_silent_without_a_stall, 4)
    assert (ledger.entries("process_stalled"), failures()) == ([], [])
