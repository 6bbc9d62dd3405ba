import re

from djbus.models import Job
from tests.project.tasks import mark
from tests.support.commands import WORKERS_ONLY, has_ended
from tests.support.jobs import failures, returned, row
from tests.support.waiting import wait_for

# The children of PARENT hang as they import, and have little time, until it logs an error.
HANG = """
import logging, os, sys, time
from djbus.runtime.process import deadlines

def relent(record):
    if record.levelno == logging.ERROR and os.environ.pop("HANG", None):
        deadlines.SLOW_START = deadlines.LONGEST_START = 600
    return True

if "HANG" in os.environ:
    time.sleep(600)
if (sys.argv[-1] if "--child" in sys.argv else "supervisor") == PARENT:
    os.environ["HANG"] = "1"
    deadlines.SLOW_START, deadlines.LONGEST_START = 0.1, 0.5
    logging.getLogger("djbus").addFilter(relent)
"""


def test_child_that_hangs_as_it_starts_is_reported_and_replaced(runbus):
    job = mark.enqueue("at last")

    host = runbus(WORKERS_ONLY, startup=HANG, PARENT="supervisor")

    assert (returned(job), failures()) == ("at last", [])
    [pid] = re.findall(r"WARNING .*:(\d+):\w+ is still starting after 0.1 s", host.log)
    assert re.search(rf"ERROR .*:{pid}:\w+ had not started after 0.5 s, and was ended", host.log)
    assert has_ended(int(pid))


def test_job_goes_back_uncharged_if_its_own_process_hangs_as_it_starts(runbus, ledger):
    job = mark.enqueue("suspect")
    Job.objects.update(crashes=2)

    host = runbus(WORKERS_ONLY, startup=HANG, PARENT="worker")

    wait_for(lambda: f"for job {job.id} had not started after 0.5 s, and was ended" in host.log)
    wait_for(lambda: row(job).state != "running")
    assert (row(job).attempts, row(job).crashes, ledger.started()) == (0, 2, [])
