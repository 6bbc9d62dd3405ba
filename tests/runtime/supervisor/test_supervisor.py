import os
import signal
from itertools import pairwise

import pytest

from tests.project.misbehaving import fork_and_terminate, hold_gil
from tests.project.tasks import hold, mark
from tests.support.commands import WORKERS_ONLY, Host, has_ended
from tests.support.jobs import returned
from tests.support.waiting import wait_for

CRASH_THREE_TIMES = """
import os, sys
from tests.project.ledger import Ledger

if "worker" in sys.argv:
    Ledger(LEDGER).record("boot", "worker")
    if len(Ledger(LEDGER).entries("boot")) <= 3:
        os._exit(1)
"""


def test_children_that_end_are_replaced(runbus):
    host = runbus().registered()

    for number in (signal.SIGKILL, signal.SIGTERM):
        ended = {process.pid for process in host.processes() if process.role != "supervisor"}
        for pid in ended:
            os.kill(pid, number)

        wait_for(lambda ended=ended: ended.isdisjoint(one.pid for one in host.processes()))
        assert len(host.registered().processes()) == 3
        assert returned(mark.using(delay=0.1).enqueue("afterwards")) == "afterwards"
        assert all(str(pid) in host.log for pid in ended)


def test_child_that_keeps_crashing_is_restarted_ever_more_slowly(runbus, ledger):
    runbus(WORKERS_ONLY, startup=CRASH_THREE_TIMES)

    assert returned(mark.enqueue("at last")) == "at last"

    gaps = [later.at - earlier.at for earlier, later in pairwise(ledger.entries("boot"))]
    assert all(gap >= least for gap, least in zip(gaps, [0, 0.25, 0.5], strict=True))


@pytest.mark.parametrize(
    "job", [(hold, "endless"), (hold_gil, "endless", 600)], ids=["waiting", "holding the GIL"]
)
def test_children_end_when_the_supervisor_is_killed(runbus, ledger, job):
    host = runbus(DJBUS={"DRAIN": 600, "LEASE": 4}).registered()
    task, *arguments = job
    task.enqueue(*arguments)
    wait_for(ledger.starts)
    pids = [process.pid for process in host.processes()]

    host.signal(signal.SIGKILL)

    wait_for(lambda: all(map(has_ended, pids)))


def test_children_are_started_the_way_the_supervisor_was(site, ledger):
    project = site()
    del project.env["DJANGO_SETTINGS_MODULE"]
    job = mark.enqueue("one")

    host = project.start(
        "-m", "django", "runbus", "--settings=site_settings", WORKERS_ONLY, kind=Host
    )

    assert returned(job) == "one"
    assert ledger.starts()[0].pid == host.workers()[0].pid != host.pid


def test_task_can_terminate_a_process_that_it_forked(runbus, ledger):
    [worker] = runbus(WORKERS_ONLY).registered().workers()

    assert returned(fork_and_terminate.enqueue()) == -signal.SIGTERM

    returned(mark.enqueue("next"))
    assert ledger.starts("next")[0].pid == worker.pid
