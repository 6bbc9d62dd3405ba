"""What real processes report, as `why` and `health` then tell it."""

import djbus
from djbus.models import Job, Process, Release, Rollup
from tests.project.progressing import resize, resize_async
from tests.project.tasks import fail, hold, mark
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import LEASE, returned
from tests.support.waiting import wait_for


def done(*jobs):
    return [djbus.why(job).facts.get("done") for job in jobs]


def test_progress_reaches_why_from_plain_atomic_and_async_tasks(runbus, ledger):
    runbus(WORKERS_ONLY, "--threads", 3, DJBUS={"POLL": 600, "LEASE": 600})
    jobs = [
        resize.enqueue("plain"),
        resize.using(atomic=True).enqueue("atomic"),
        resize_async.enqueue("async"),
    ]

    wait_for(lambda: done(*jobs) == [40, 40, 40])
    assert str(djbus.why(jobs[1])).endswith(", 40 of 100: atomic.")
    ledger.release("atomic")
    wait_for(lambda: done(*jobs) == [40, 99, 40])

    ledger.release("plain")
    ledger.release("all")
    for job in jobs:
        returned(job)
    wait_for(lambda: Process.objects.get(role="worker").progress == {})


def test_progress_reaches_why_from_a_job_in_a_process_of_its_own(runbus, ledger):
    job = resize.enqueue("alone")
    Job.objects.update(crashes=2)
    host = runbus(WORKERS_ONLY)

    wait_for(lambda: done(job) == [40])
    assert "in a process of its own" in host.log
    ledger.release("alone")
    wait_for(lambda: done(job) == [99])

    ledger.release("all")
    returned(job)
    wait_for(lambda: Process.objects.get(role="worker").progress == {})


def test_busy_fleet_reports_its_stats_and_when_a_job_should_start(runbus, ledger):
    failing = fail.using(max_attempts=1)
    *_, last = djbus.enqueue_many(
        djbus.job(failing, n) if n % 5 == 0 else djbus.job(mark, n, 0.1) for n in range(1000)
    )
    host = runbus("--threads", 1, DJBUS={"LEASE": LEASE, "REVISION": "v7"}).registered()

    worker = wait_for(lambda: next((one for one in host.workers() if one.failure_rate), None))
    assert worker.job_rate >= worker.failure_rate
    wait_for(lambda: [one.ready for one in host.processes()] == [True] * 3)
    assert all(one.memory > 2**20 for one in host.processes())
    assert [release.revision for release in Release.objects.all()] == ["v7"]

    wait_for(lambda: djbus.why(last).facts["starts_in"])
    hold.using(priority=1).enqueue("long")
    wait_for(lambda: ledger.starts("long"))
    wait_for(lambda: djbus.why(last).code == "workers_busy")
    assert " jobs ahead; should start in about " in str(djbus.why(last))
    wait_for(lambda: [reason.code for reason in djbus.health().reasons] == ["dead_jobs"])


def test_burst_leaves_its_jobs_in_the_statistics(runbus):
    mark.enqueue("quick")

    assert runbus("--burst").wait() == 0

    assert Rollup.objects.get(span=60).succeeded == 1
