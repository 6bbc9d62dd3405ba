"""The code, facts and sentence of each reason. Times are in hours, which no slow run can blur."""

import re
from datetime import timedelta

import pytest
from django.db.models.functions import Now

import djbus
from djbus import testing
from djbus.db.caller import Caller
from djbus.exceptions import JobNotFound
from djbus.insight.base import wording
from djbus.insight.jobs.reasons import turns
from djbus.models import Gauge, Job
from djbus.operations import steps
from djbus.store.fleet import processes
from djbus.store.fleet.processes import RunningJob
from djbus.store.outcomes import Success
from djbus.tasks.execution import retry_policy
from tests.insight import fleet
from tests.tasks.samples import echo, fail, run

pytestmark = pytest.mark.django_db
HOUR = 3600


@pytest.fixture(autouse=True, params=["USE_TZ on", "USE_TZ off"])
def clock(request):
    if request.param == "USE_TZ off":
        request.getfixturevalue("naive_times")


@djbus.task
def snooze():
    raise djbus.Snooze(2 * HOUR)


@djbus.task(max_attempts=5)
def fail_for_long():
    raise djbus.Retry(2 * HOUR)


@djbus.task
def abort():
    raise djbus.Abort("no such order")


@djbus.task(retry_on=(TimeoutError,))
def fail_for_good():
    raise KeyError("order")


@djbus.task
def return_nonsense():
    return object()


def told(job, **facts):
    __tracebackhide__ = True
    reason = djbus.why(job)
    assert {key: reason.facts[key] for key in facts} == facts
    return reason.code, str(reason)


def with_missing_task():
    job = echo.enqueue()
    Job.objects.update(task="shop.tasks.renamed")
    testing.drain(raise_errors=False)
    return job


@pytest.mark.parametrize(
    ("pause", "sentence"),
    [
        ({}, "Queue paused 2 h ago. Nothing starts until it is resumed."),
        (
            {"by": "ana", "reason": "SMTP is 100% down"},
            "Queue paused by ana 2 h ago: SMTP is 100% down. Nothing starts until it is resumed.",
        ),
        (
            {"reason": "Why?", "until": timedelta(hours=5)},
            "Queue paused 2 h ago: Why? It resumes in 3 h.",
        ),
    ],
)
def test_job_in_a_paused_queue_is_told_who_paused_it_and_why(pause, sentence):
    fleet.worker()
    job = echo.enqueue()
    djbus.pause("default", **pause)
    testing.advance(2 * HOUR)

    facts = {"by": pause.get("by", ""), "reason": pause.get("reason", ""), "state": "ready"}
    assert told(job, **facts) == ("queue_paused", sentence)


def test_job_that_no_worker_serves_is_told_so():
    fleet.worker("mail", "pdf-*")
    job = echo.using(queue_name="pdf").enqueue()

    assert told(job, queue="pdf", task=echo.module_path) == (
        "no_worker",
        "No live worker serves `pdf`. Add it to a worker group, or start runbus.",
    )


@pytest.mark.parametrize(
    ("status", "trouble"),
    [
        ("starting", "One is starting; if this lasts, read its log."),
        ("draining", "They are shutting down, so it waits for the next runbus."),
        ("silent", "None has had a heartbeat for 20 min. Start runbus."),
    ],
)
def test_job_whose_workers_are_unwell_is_told_how(status, trouble):
    fleet.worker(status=status)

    assert told(echo.enqueue()) == (
        "no_healthy_worker",
        f"No worker that serves `default` is taking jobs. {trouble}",
    )


@pytest.mark.parametrize(
    ("threads", "busy"),
    [
        (1, "The only thread that serves `default` is busy."),
        (3, "All 3 threads that serve `default` are busy."),
    ],
)
def test_job_behind_busy_workers_is_told_its_place(threads, busy):
    *_, first, second = [echo.enqueue() for _ in range(threads + 2)]
    fleet.claim(fleet.worker(threads=threads), threads)

    facts = {"threads": threads, "idle_threads": 0, "starts_in": None}
    assert told(first, ahead=0, **facts) == ("workers_busy", f"{busy} It is next in its queue.")
    assert told(second, ahead=1, **facts) == ("workers_busy", f"{busy} 1 job ahead.")


def test_job_with_a_free_thread_waits_its_turn():
    fleet.worker()

    assert told(echo.enqueue(), ahead=0, idle_threads=2) == (
        "waiting_turn",
        "It is next in its queue, and a thread is free.",
    )


def test_start_is_estimated_from_the_jobs_ahead_and_the_rate(monkeypatch):
    fleet.worker()
    *_, last = djbus.enqueue_many([djbus.job(echo)] * 1241)
    Gauge.objects.create(name="default", read_at=Now(), ready=1241, ended=0, rate=8, trend=0)

    assert told(last, ahead=1240, ahead_capped=False, starts_in=155) == (
        "waiting_turn",
        "1,240 jobs ahead; should start in about 3 min.",
    )

    monkeypatch.setattr(turns, "CAP", 1000)
    monkeypatch.setattr(wording, "CAP", 1000)
    assert told(last, ahead=1000, ahead_capped=True)[1] == (
        "1,000+ jobs ahead; should start in more than 2 min."
    )


@pytest.mark.parametrize(
    ("crashes", "remark"),
    [
        (1, "It was caught in 1 crash, which cost it no attempt."),
        (2, "It was caught in 2 crashes, so it runs in a process of its own."),
    ],
)
def test_job_that_was_caught_in_crashes_is_told_so(crashes, remark):
    job = echo.enqueue()
    fleet.crash(fleet.worker(), crashes)

    assert str(djbus.why(job)).endswith(f"a thread is free. {remark}")


def test_scheduled_job_is_told_when_it_runs_and_what_will_stop_it():
    job = echo.using(delay=2 * HOUR).enqueue()
    when = "Scheduled to run in 2 h."

    assert told(job, run_at=Job.objects.get().run_at) == (
        "scheduled",
        f"{when} No live worker serves its queue.",
    )
    fleet.worker()
    djbus.pause("default", until=HOUR)
    assert told(job)[1] == when
    djbus.pause("default", until=3 * HOUR)
    assert told(job)[1] == f"{when} Its queue is paused, so it will wait then."


def test_scheduled_job_is_not_promised_a_silent_worker():
    fleet.worker(status="silent")

    assert told(echo.using(delay=2 * HOUR).enqueue())[1] == (
        "Scheduled to run in 2 h. No live worker serves its queue."
    )


def test_overdue_job_is_told_whether_a_scheduler_will_come():
    fleet.worker()
    job = echo.using(delay=HOUR).enqueue()
    Job.objects.update(run_at=Now() - timedelta(hours=2))

    assert told(job)[1] == (
        "It fell due 2 h ago, but no scheduler is running to make it ready. Start runbus."
    )
    fleet.scheduler("starting")
    assert "no scheduler is running" in told(job)[1]
    fleet.scheduler()
    assert told(job)[1] == (
        "It fell due 2 h ago, but the scheduler has not made it ready. Read its log."
    )
    Job.objects.update(run_at=Now() - timedelta(seconds=1))
    assert told(job)[1] == "Scheduled to run in a moment."


def test_snoozed_job_is_told_that_it_spent_no_attempt():
    fleet.worker()

    assert told(run(snooze.enqueue()), state="scheduled") == (
        "snoozed",
        "The task snoozed, spending no attempt; it runs again in 2 h.",
    )


def test_job_with_an_unknown_task_is_told_when_it_dies():
    job = with_missing_task()
    Job.objects.update(unknown_since=Now() - timedelta(minutes=19, seconds=35))
    dead_at = Job.objects.get().unknown_since + timedelta(hours=1)

    assert told(job.id, dead_at=dead_at) == (
        "unknown_task",
        "The workers' code has no such task, or the task does not take these arguments. "
        "Unless newer code is deployed, the job is dead in 40 min.",
    )


def test_job_with_an_unknown_task_is_not_told_that_it_has_died_already():
    job = with_missing_task()
    Job.objects.update(unknown_since=Now() - timedelta(hours=3), run_at=Now() - timedelta(hours=1))

    assert told(job.id)[1].endswith("the job is dead when it is next tried.")


def test_retrying_job_is_told_its_error_and_its_next_attempt():
    fleet.worker()
    job = run(fail_for_long.enqueue())
    testing.advance(2 * HOUR)

    assert told(run(job), attempt=2, max_attempts=5, error="djbus.exceptions.Retry") == (
        "retrying",
        "Attempt 2 of 5 failed with Retry; next in 2 h.",
    )
    Job.objects.update(run_at=Now() - timedelta(hours=2))
    assert told(job)[1].startswith("Attempt 2 of 5 failed with Retry. It fell due 2 h ago, but no")


@pytest.mark.parametrize(
    ("progress", "shown"),
    [
        (None, ""),
        ([40, 100, ""], ", 40 of 100"),
        ([0, 0, ""], ", 0 of 0"),
        ([0.5, 1, ""], ", 0.5 of 1"),
        ([1200, None, "resizing."], ", 1,200 done: resizing"),
    ],
)
def test_running_job_is_told_where_and_how_far(progress, shown):
    job, worker = echo.enqueue(), fleet.worker()
    fleet.claim(worker)
    processes.report_progress(Caller(), worker, {job.id: progress} if progress else {})
    testing.advance(2 * HOUR)

    assert told(job, process=worker, host="web-2", attempt=1) == (
        "running",
        f"Running for 2 h on web-2{shown}.",
    )


def test_job_on_a_draining_worker_is_told_that_it_may_run_again():
    job = echo.enqueue()
    fleet.claim(fleet.worker(status="draining"))

    assert told(job)[1].endswith(". Its worker is shutting down; if it is cut off, it runs again.")


@pytest.mark.parametrize("row", ["silent", "gone"])
def test_job_whose_worker_is_lost_is_told_whether_it_will_be_rescued(row):
    job, worker = echo.enqueue(), fleet.worker()
    fleet.claim(worker)
    fleet.silence(worker)
    processes.beat(Caller(), [], fleet.LEASE, gone=[worker] * (row == "gone"))
    lost = "Its worker on web-2 has stopped answering."

    assert told(job, host="web-2") == (
        "worker_lost",
        f"{lost} Nothing will rescue the job until a runbus is started.",
    )
    fleet.scheduler()
    assert told(job)[1] == (
        f"{lost} The job is about to be rescued, and runs again with no attempt spent."
    )


@pytest.mark.parametrize("crashes", [2, 3])
def test_lost_job_is_promised_another_run_only_if_the_rescue_gives_it_one(crashes):
    job, worker = echo.enqueue(), fleet.worker()
    fleet.scheduler()
    fleet.crash(worker, crashes)
    fleet.claim(worker)
    fleet.silence(worker)

    promised = "runs again" in str(djbus.why(job))
    [held] = processes.running_jobs(Caller(), worker)
    fleet.settle(retry_policy.after_crash(held, "Lost"))

    assert promised == Job.objects.exists()


def test_succeeded_job_is_told_how_long_it_took():
    job = echo.enqueue()
    [claim] = fleet.claim(fleet.worker())
    fleet.settle(Success(claim.id, claim.number, 1000, 1_501_000, None))
    testing.advance(2 * HOUR)

    assert told(job, seconds=1.5, attempt=1) == ("succeeded", "Succeeded 2 h ago, in 1.5 s.")


def test_job_that_succeeded_late_is_told_at_which_attempt():
    job = run(fail.enqueue(2), scheduled=True)

    assert re.fullmatch(r"Succeeded .+, in .+, at attempt 3\.", told(job, attempt=3)[1])


@pytest.mark.parametrize("outcome", ["cancelled", "discarded"])
@pytest.mark.parametrize(("by", "who"), [(None, ""), ("ana", " by ana")])
def test_dropped_job_is_told_who_dropped_it(outcome, by, who):
    job = echo.enqueue()
    steps.drop([int(job.id)], outcome, by, dead=False, waiting=True)
    testing.advance(2 * HOUR)

    assert told(job, by=by) == (outcome, f"{outcome.title()}{who} 2 h ago. It will not run.")


def die_by_crashing():
    job = echo.enqueue()
    [claim] = fleet.claim(fleet.worker())
    fleet.settle(
        retry_policy.after_own_crash(RunningJob(claim.id, claim.number, claim.task, 1, 2), "Gone")
    )
    return job


def die_unknown():
    job = with_missing_task()
    testing.advance(HOUR)
    return job


@pytest.mark.parametrize(
    ("start", "cause", "sentence"),
    [
        (
            lambda: fail.using(max_attempts=1).enqueue(),
            "exhausted",
            "Its only attempt failed with ConnectionError.",
        ),
        (
            lambda: fail.using(max_attempts=3).enqueue(),
            "exhausted",
            "All 3 attempts failed, the last with ConnectionError.",
        ),
        (
            lambda: fail_for_good.enqueue(),
            "not_retryable",
            "Failed with KeyError, which the task does not retry on.",
        ),
        (lambda: abort.enqueue(), "aborted", "The task gave up, by raising Abort."),
        (die_by_crashing, "crashed", "It kept killing its process, even when it ran alone."),
        (
            die_unknown,
            "unknown_task",
            "No worker had the task, or took these arguments, for an hour.",
        ),
        (
            lambda: return_nonsense.enqueue(),
            "unstorable_result",
            "The task ran to its end, but its result cannot be stored.",
        ),
    ],
)
def test_dead_job_is_told_its_cause(start, cause, sentence):
    job = start()
    testing.drain(scheduled=True, raise_errors=False)
    testing.advance(2 * HOUR)

    assert told(job.id, cause=cause, redrives=0) == (
        "dead",
        f"{sentence} It died 2 h ago, and waits to be redriven or discarded.",
    )


def test_job_that_died_again_is_told_how_often_it_was_redriven():
    job = run(abort.enqueue())

    for sentence in ("Redriven once before.", "Redriven 2 times before."):
        djbus.redrive(job)
        assert f"Abort. {sentence} It died" in told(run(job), message="no such order")[1]


@pytest.mark.parametrize("job", [987654321, "abc", "9" * 30, None, -1])
def test_job_that_does_not_exist_has_no_reason(job):
    with pytest.raises(JobNotFound):
        djbus.why(job)
