from djbus.models import Process
from tests.project.fleet import hold_gil_in_bursts
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import failures, returned
from tests.support.waiting import wait_for

# The dump at a signal crashes only now and then. Without its handler, the signal always does.
FATAL_DUMP = """
import faulthandler

faulthandler.register = lambda *args, **kwargs: None
"""


def test_worker_that_is_slow_to_give_its_stacks_gives_them_late_and_unharmed(runbus, ledger):
    runbus(WORKERS_ONLY, startup=FATAL_DUMP)
    job = hold_gil_in_bursts.enqueue("busy", 400)
    [start] = wait_for(ledger.starts)
    worker = Process.objects.filter(role="worker", pid=start.pid)

    worker.update(stacks_wanted=True)

    stacks = wait_for(lambda: worker.get().stacks)
    assert "in hold_gil_in_bursts" in stacks[job.id]
    ledger.release("busy")
    returned(job)
    assert (len(ledger.starts()), failures()) == (1, [])
