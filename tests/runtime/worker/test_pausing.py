import pytest

import djbus
from djbus.models import Job, Queue
from tests.project.tasks import hold, mark
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import all_ended, returned
from tests.support.waiting import wait_for

mail = mark.using(queue_name="mail")
# With a poll that outlasts the test, only a notification can explain a start.
hearing = pytest.mark.parametrize(
    "options",
    [{"POLL": 600, "LEASE": 600}, {"LISTEN": False, "POLL": 0.1}],
    ids=["by notification", "by polling"],
)


@hearing
def test_pause_stops_claims_and_resume_starts_them_in_order(runbus, ledger, options):
    runbus(WORKERS_ONLY, "--threads", 1, DJBUS=options).registered()
    running = hold.using(queue_name="mail").enqueue("running")
    wait_for(ledger.starts)
    djbus.pause("mail")
    mail.enqueue("first")
    ledger.release("running")
    returned(running)
    for name, priority in [("second", 0), ("urgent", 5), ("third", 0)]:
        mail.using(priority=priority).enqueue(name)
        returned(mark.using(priority=-1).enqueue("elsewhere"))
    assert ledger.started() == ["running", *["elsewhere"] * 3]

    djbus.resume("mail")
    all_ended()

    assert ledger.started()[4:] == ["urgent", "first", "second", "third"]


def test_timed_pause_ends_by_itself(runbus):
    runbus(DJBUS={"POLL": 0.2}).registered()
    returned(mail.enqueue("before"))
    djbus.pause("mail", until=1)
    job = mail.enqueue("after")

    returned(job)

    assert job.started_at >= Queue.objects.get().paused_until


def test_burst_exits_beside_a_paused_queue(runbus, ledger):
    djbus.pause("mail")
    mail.enqueue("held")
    mail.using(delay=0.001).enqueue("due")
    mark.enqueue("free")

    assert runbus("--burst").wait() == 0

    assert (ledger.started(), Job.objects.count()) == (["free"], 2)


def test_hurried_job_wakes_a_worker(runbus):
    runbus(DJBUS={"POLL": 600, "LEASE": 600}).registered()
    job = mark.using(delay=3600).enqueue("has_backlog")
    returned(mark.enqueue("the worker is up"))

    djbus.run_now(job)

    assert returned(job) == "has_backlog"
