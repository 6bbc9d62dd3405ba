from datetime import timedelta

import pytest

import djbus
from djbus import Backoff, testing
from djbus.models import DeadJob, FailedEvent, Job
from tests.project.models import Note
from tests.tasks.samples import fail, notes, plain_fail, run

pytestmark = pytest.mark.django_db


@djbus.task(retry_on=(OSError,), max_attempts=3, backoff=7)
def steer(signal, *args):
    job = djbus.current_job()
    Note.objects.create(text=f"{job.attempt}{'!' if job.last_attempt else ''}")
    errors = {"KeyError": KeyError, "TimeoutError": TimeoutError}
    raise (errors.get(signal) or getattr(djbus, signal))(*args)


@djbus.task
def retry_from_error():
    try:
        raise TimeoutError("gateway is slow")
    except TimeoutError as error:
        raise djbus.Retry(1) from error


def runs_only_after(seconds):
    testing.advance(seconds - 5)
    early = testing.drain(raise_errors=False)
    testing.advance(5)
    return (early, testing.drain(raise_errors=False)) == (0, 1)


def test_waits_double_up_to_the_cap():
    result = run(fail.using(backoff=Backoff(base=100, cap=350, jitter=0)).enqueue())

    assert [runs_only_after(seconds) for seconds in (100, 200, 350, 350)] == [True] * 4
    assert run(result).status == "FAILED"


def test_duration_as_back_off_is_a_fixed_wait():
    run(fail.using(backoff=timedelta(hours=1)).enqueue())

    assert [runs_only_after(3600) for _ in range(3)] == [True] * 3


@pytest.mark.parametrize("task", [fail, plain_fail], ids=["djbus", "django"])
def test_settings_apply_to_a_task_that_names_no_options(settings, task):
    settings.DJBUS = {"MAX_ATTEMPTS": 2, "BACKOFF": {"base": 100, "jitter": 0}}
    result = run(task.enqueue())

    assert runs_only_after(100)
    assert (run(result).status, result.attempts) == ("FAILED", 2)


def test_attempt_2000_waits_for_the_cap():
    result = fail.using(max_attempts=5000, backoff=Backoff(2, 600, 0)).enqueue()
    Job.objects.update(attempts=1999)
    run(result)

    assert FailedEvent.objects.get().attempt == 2000
    assert runs_only_after(600)


def test_each_failed_attempt_is_on_record_and_stays_with_the_dead_job():
    result = run(fail.using(max_attempts=2, queue_name="mail").enqueue(), scheduled=True)

    events = FailedEvent.objects.filter(job_id=result.id).order_by("id")
    assert [(e.attempt, e.error_class, e.message, e.task, e.queue) for e in events] == [
        (n, "builtins.ConnectionError", f"attempt {n} failed", fail.module_path, "mail")
        for n in (1, 2)
    ]
    assert [event.process for event in events] == result.worker_ids
    assert [event.traceback for event in events] == [error.traceback for error in result.errors]
    first_frame = events[0].traceback.splitlines()[1]
    assert first_frame.endswith("in fail")
    dead = DeadJob.objects.get(pk=result.id)
    assert (dead.cause, dead.message, Job.objects.count()) == ("exhausted", "attempt 2 failed", 0)


def test_failure_names_the_revision(settings):
    settings.DJBUS = {"REVISION": "r7"}
    run(fail.enqueue())

    assert FailedEvent.objects.get().revision == "r7"


def test_subclass_of_retry_on_is_retried_and_the_last_attempt_knows_it():
    run(steer.enqueue("TimeoutError"), scheduled=True)

    assert notes() == ["1", "2", "3!"]


def test_error_outside_retry_on_is_final():
    run(steer.enqueue("KeyError"), scheduled=True)

    assert (notes(), DeadJob.objects.get().cause) == (["1"], "not_retryable")


@pytest.mark.parametrize(("retry_on", "attempts"), [(KeyError, 3), ((), 1)])
def test_using_overrides_retry_on(retry_on, attempts):
    result = run(steer.using(retry_on=retry_on).enqueue("KeyError"), scheduled=True)

    assert result.attempts == attempts


def test_retry_spends_an_attempt_and_chooses_the_wait_whatever_retry_on_says():
    result = run(steer.enqueue("Retry", timedelta(hours=2)))

    assert [runs_only_after(7200) for _ in range(2)] == [True, True]
    assert (run(result).status, notes()) == ("FAILED", ["1", "2", "3!"])


def test_retry_without_a_delay_follows_the_back_off():
    run(steer.using(backoff=100).enqueue("Retry"))

    assert runs_only_after(100)


def test_retry_keeps_the_error_that_it_came_from():
    assert "gateway is slow" in run(retry_from_error.enqueue()).errors[0].traceback


def test_snooze_spends_no_attempt_and_records_no_failure():
    result = run(steer.using(max_attempts=1).enqueue("Snooze", 100))

    assert [runs_only_after(100) for _ in range(3)] == [True] * 3
    assert (run(result).status, result.attempts, result.errors) == ("READY", 0, [])
    assert notes() == ["1!"] * 4


def test_abort_is_final_at_once_and_keeps_its_reason():
    result = run(steer.using(retry_on=Exception).enqueue("Abort", "card expired"), scheduled=True)

    dead = DeadJob.objects.get()
    assert (dead.cause, dead.message, notes()) == ("aborted", "card expired", ["1"])
    assert result.errors[0].exception_class is djbus.Abort


@pytest.mark.parametrize("signal", [djbus.Retry, djbus.Snooze])
def test_delay_that_has_just_passed_means_now(signal):
    assert signal(timedelta(seconds=-1)).delay == 0


@pytest.mark.parametrize("signal", [djbus.Retry, djbus.Snooze])
@pytest.mark.parametrize("wrong", ["server is busy", float("nan"), timedelta.max, KeyError()])
def test_delay_must_be_a_duration(signal, wrong):
    with pytest.raises(ValueError, match=f"delay of {signal.__name__} must be seconds"):
        signal(wrong)
