import json
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest
from celery.exceptions import SoftTimeLimitExceeded
from django.contrib.auth.models import Group

from djbus import testing
from djbus.contrib.celery import declarations, soft_limits
from djbus.db.caller import Caller
from djbus.models import DeadJob, FailedEvent, FinishedJob, Job
from djbus.store import moves
from tests.contrib.celery import run_tasks as tasks
from tests.contrib.celery.run_tasks import calls

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _no_calls():
    calls.clear()


def drain():
    testing.drain(raise_errors=False)


def failures():
    rows = FailedEvent.objects.order_by("claim")
    return [(one.attempt, one.error_class.rpartition(".")[2], one.message) for one in rows]


def test_a_failure_is_not_retried_and_is_logged_once_without_its_secret(caplog):
    caplog.set_level(logging.INFO)
    tasks.fail.delay("odd", "hunter2-secret")
    tasks.inspect.delay(1, "hunter2-secret")
    drain()

    dead = DeadJob.objects.get()
    assert (dead.attempts, dead.max_attempts, dead.cause) == (1, 1, "not_retryable")
    assert calls[0] == "on_failure ValueError"
    assert [one.name for one in caplog.records if one.levelno >= logging.WARNING] == ["djbus"]
    [success] = [one for one in caplog.records if one.name == "celery.app.trace"]
    assert "hunter2" not in f"{caplog.text} {success.data} {failures()}"


def test_drain_raises_the_tasks_own_error_but_not_for_a_retry():
    tasks.again.delay(0, until=1)
    testing.drain()
    tasks.fail.delay("odd")
    with pytest.raises(ValueError, match="odd"):
        testing.drain()


def test_an_error_in_throws_is_discarded():
    tasks.fail.delay("expected")
    testing.drain()

    assert (FinishedJob.objects.get().outcome, calls) == ("discarded", ["on_failure KeyError"])


def test_retries_are_attempts_of_one_job_and_a_redrive_counts_them_afresh():
    tasks.again.delay(0)
    job = Job.objects.get().id
    drain()

    dead = DeadJob.objects.get()
    assert (dead.id, dead.attempts, dead.max_attempts, dead.cause) == (job, 3, 3, "exhausted")
    assert failures() == [(n + 1, "ConnectionError", f"down {n}") for n in range(3)]
    assert calls[::2] == [(n, n, "celery") for n in range(3)]
    assert calls[1::2] == [*["on_retry ConnectionError"] * 2, "on_failure ConnectionError"]

    calls.clear()
    moves.redrive(Caller(), [job])
    drain()
    assert calls[::2] == [(n + 2, n, "celery") for n in range(3)]


@pytest.mark.parametrize("throw", [True, False])
def test_a_retry_changes_the_job_and_its_callback_runs_once(settings, throw):
    settings.DJBUS = {"TASK_OPTIONS": {"again": {"labels": {"n": "{n}"}}}}
    options = {"until": 1, "queue": "later", "countdown": 60, "throw": throw}
    tasks.again.apply_async([0], options, link=tasks.note.si("done"), priority=3)
    drain()

    job = Job.objects.get()
    assert (job.state, job.queue, job.priority, job.labels["n"]) == ("retrying", "later", 3, "1")
    assert (json.loads(job.payload)[0], job.attempts, job.max_attempts) == ([1], 1, 3)
    assert failures() == [(1, "ConnectionError", "down 0")]
    testing.advance(61)
    drain()
    assert calls[2:] == [(1, 1, "later"), (("done",), {})]


def test_a_message_expires_between_its_retries():
    tasks.again.apply_async([0], {"countdown": 600}, expires=300)
    drain()
    testing.advance(601)
    drain()

    assert FinishedJob.objects.get().outcome == "expired"


@pytest.mark.parametrize(("is_covered", "runs"), [(True, 2), (False, 1)])
def test_autoretry_covers_only_its_errors(is_covered, runs):
    tasks.automatic.delay(is_covered)
    assert Job.objects.get().max_attempts == 2
    drain()

    cause = "exhausted" if is_covered else "not_retryable"
    assert (len(calls), DeadJob.objects.get().cause) == (runs, cause)


def test_celery_hears_only_of_the_last_of_the_attempts_that_settings_ask_for(settings):
    settings.DJBUS = {"TASK_OPTIONS": {"fail": {"max_attempts": 2, "backoff": 0}}}
    tasks.fail.delay("odd")
    drain()

    assert (DeadJob.objects.get().attempts, calls) == (2, ["on_failure ValueError"])


@pytest.mark.parametrize(
    ("how", "expected", "dead"),
    [
        ("ignore", ["ignore"], 0),
        ("reject", ["reject"], 1),
        ("requeue", ["requeue", "requeue", ((), {})], 0),
        ("replace", ["replace", (1, 2), ((), {})], 0),
    ],
)
def test_ignore_reject_and_replace(how, expected, dead):
    tasks.decide.apply_async([how], link=tasks.note.si())
    drain()

    assert (calls, DeadJob.objects.count(), Job.objects.count()) == (expected, dead, 0)


def test_a_task_that_exits_has_failed_for_celery_too():
    tasks.fail.delay("exit")
    drain()

    assert (DeadJob.objects.count(), calls) == (1, ["on_failure WorkerLostError"])


def test_the_soft_limit_can_be_caught():
    tasks.slow.delay(True)
    drain()
    assert (FinishedJob.objects.get().outcome, calls) == ("succeeded", ["soft"])


def test_the_soft_limit_reaches_another_thread():
    def spin():
        while True:
            pass

    with ThreadPoolExecutor(1) as pool, pytest.raises(SoftTimeLimitExceeded):
        pool.submit(soft_limits.call_within, 0.01, spin).result()


def test_a_rate_limit_holds_even_for_a_sender_that_lacks_the_task():
    sender = tasks.Celery(set_as_current=False)
    sender.send_task("limited")
    tasks.limited.delay()
    drain()
    assert calls == ["ran"]

    testing.advance(61)
    drain()
    assert calls == ["ran", "ran"]
    assert not any("once" in job.limits for job in FinishedJob.objects.all())


def test_templates_are_filled_in_for_a_sender_that_lacks_the_task(settings):
    settings.DJBUS = {"TASK_OPTIONS": {"add": {"labels": {"y": "{y}"}, "fair": "{x}"}}}
    tasks.Celery(set_as_current=False).send_task("add", [1, 2])
    testing.drain()

    job = FinishedJob.objects.get()
    assert (calls, job.labels["y"], job.limits["fair"][-1]) == ([(1, 2)], "2", "1")


def test_an_atomic_task_rolls_back_its_own_writes_but_not_those_of_on_failure(settings):
    settings.DJBUS = {"TASK_OPTIONS": {"write": {"atomic": True}}}
    tasks.write.delay("kept", fails=False)
    tasks.write.delay("undone", fails=True)
    drain()

    assert sorted(Group.objects.values_list("name", flat=True)) == ["audit", "kept"]
    assert DeadJob.objects.count() == 1


def test_an_atomic_task_retries_and_is_replaced(settings):
    settings.DJBUS = {"TASK_OPTIONS": {"*": {"atomic": True}}}
    tasks.again.delay(0, until=1, throw=False)
    testing.drain()
    tasks.decide.delay("replace")
    testing.drain()

    assert calls[2:] == [(1, 1, "celery"), "replace", (1, 2)]


def test_a_job_that_celery_did_not_send_runs_once():
    job = declarations.of(tasks.app.tasks["fail"]).enqueue("odd")
    drain()

    dead = DeadJob.objects.get(id=job.id)
    assert (dead.max_attempts, calls) == (1, ["on_failure ValueError"])
