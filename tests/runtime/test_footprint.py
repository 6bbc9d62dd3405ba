"""What each process of `runbus` loads, and when the scheduler shares its supervisor's memory."""

import os
import signal
import sys

import pytest

from tests.project.tasks import mark
from tests.support.jobs import returned
from tests.support.waiting import wait_for

# Each interpreter that runs this says so, and says at its exit what it has of the dashboard.
REPORTS = """
import atexit, os, socket, sys, threading

def say(*words):
    os.write(1, " ".join(map(str, (os.getpid(), *words))).encode() + b"\\n")

heavy = ("djbus.dashboard.pages", "djbus.dashboard.components", "djbus.insight.jobs", "djbus.mcp")
say("loaded")
atexit.register(lambda: say("exited with", [one for one in sys.modules if one.startswith(heavy)]))
if HOLDS == "thread":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
held = HOLDS == "socket" and socket.socketpair()
"""


def scheduler_of(host, other_than=None):
    def find():
        return [
            one.pid for one in host.processes("scheduler") if one.ready and one.pid != other_than
        ]

    return wait_for(find, interval=0.15)[0]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks the scheduler.")
def test_only_the_first_scheduler_is_a_fork_and_none_imports_the_dashboard(runbus):
    host = runbus(startup=REPORTS, HOLDS="")
    worker, first = returned(mark.enqueue("job")) and host.workers()[0].pid, scheduler_of(host)
    os.kill(first, signal.SIGTERM)
    second = scheduler_of(host, other_than=first)
    assert host.stop() == 0

    lines = host.output.splitlines()
    assert not [line for line in lines if line.startswith(f"{first} ")]
    for pid in (host.pid, worker, second):
        assert {f"{pid} loaded", f"{pid} exited with []"} <= set(lines)
    assert "ERROR" not in host.log


@pytest.mark.parametrize("holds", ["thread", "socket"])
def test_project_that_a_fork_would_harm_gets_a_fresh_scheduler(runbus, holds):
    host = runbus("--only=scheduler", startup=REPORTS, HOLDS=holds)

    assert f"{scheduler_of(host)} loaded" in host.output.splitlines()
