import os
import signal

from django.db import transaction

from djbus.db.caller import Caller
from djbus.models import Job, Process
from djbus.runtime.process import rescue
from djbus.store.fleet import processes
from tests.project.tasks import hold
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import query
from tests.support.jobs import failures, row
from tests.support.waiting import wait_for


def start_draining(host):
    host.signal(signal.SIGTERM)
    wait_for(lambda: all(process.draining for process in host.processes()))


def test_host_that_is_killed_as_it_drains_blames_no_job(runbus, ledger):
    host = runbus(WORKERS_ONLY, DJBUS={"DRAIN": 600})
    job = hold.enqueue("long")
    wait_for(ledger.starts)
    start_draining(host)
    host.kill()
    query("UPDATE djbus_process SET lease = '0 s'")
    # One more crash would be the job's last.
    Job.objects.update(crashes=3)

    def find_setbacks():
        return rescue.setbacks_of(Caller(), processes.orphans(Caller(), 0, 10))

    with transaction.atomic():
        # A worker that is being recycled drains too, but its host does not.
        Process.objects.filter(role="supervisor").update(draining=False)
        assert [one.kind for one in find_setbacks().values()] == ["dead"]
        transaction.set_rollback(True)
    find_setbacks()
    rescue.store(Caller(), find_setbacks())

    assert (row(job).state, row(job).attempts, row(job).crashes, failures()) == ("ready", 0, 3, [])
    assert find_setbacks() == find_setbacks() == {}
    assert not Process.objects.exists()


def test_nor_does_one_whose_worker_is_killed_first(runbus, ledger):
    host = runbus(WORKERS_ONLY, DJBUS={"DRAIN": 600})
    job = hold.enqueue("long")
    [start] = wait_for(ledger.starts)
    start_draining(host)

    os.kill(start.pid, signal.SIGKILL)

    assert host.wait() == 0
    assert (row(job).state, row(job).attempts, row(job).crashes, failures()) == ("ready", 0, 0, [])
