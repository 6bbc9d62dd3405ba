import os
import signal

from tests.project.tasks import hold
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import sessions, terminate
from tests.support.waiting import wait_for

RECEIVER = """
from djbus import signals

def hear(task_result, **kwargs):
    from tests.project.ledger import Ledger
    Ledger().record("interrupted", task_result.args[0])

signals.job_interrupted.connect(hear)
"""


def test_supervisor_still_tells_of_crashes_after_losing_its_connection(runbus, ledger):
    def crash_under(name):
        hold.enqueue(name)
        [start] = wait_for(lambda: ledger.starts(name))
        os.kill(start.pid, signal.SIGKILL)
        wait_for(lambda: name in [one.name for one in ledger.entries("interrupted")], 15)
        ledger.release(name)

    runbus(WORKERS_ONLY, startup=RECEIVER)
    crash_under("before")

    terminate(sessions() - sessions("djbus %"))

    crash_under("after")
