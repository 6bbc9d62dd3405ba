"""What Django documents and tests of any task backend."""

import copy
import dataclasses
import pickle
from datetime import UTC, datetime, timedelta

import django
import pytest
from asgiref.sync import async_to_sync

import djbus
from djbus import testing
from djbus.models import Job
from tests.project.models import Note
from tests.tasks import framework
from tests.tasks.framework import default_task_backend
from tests.tasks.samples import (
    async_echo,
    echo,
    fail,
    notes,
    plain_async_echo,
    plain_echo,
    plain_fail,
    run,
)

pytestmark = pytest.mark.django_db
both = pytest.mark.parametrize("task", [echo, plain_echo], ids=["djbus", "django"])
LATER = datetime(2200, 1, 1, tzinfo=UTC)


def describe(context, succeed_on):
    result = context.task_result
    Note.objects.create(text=f"{context.attempt} {result.status} {result.id} {len(result.errors)}")
    if context.attempt < succeed_on:
        raise ConnectionError


@djbus.task(takes_context=True)
def with_context(context, succeed_on):
    describe(context, succeed_on)


@framework.task(takes_context=True)
def plain_with_context(context, succeed_on):
    describe(context, succeed_on)


@djbus.task(takes_context=True)
def look_itself_up(context):
    stored = look_itself_up.get_result(context.task_result.id)
    return stored.status, stored.attempts, stored.started_at is not None, stored.finished_at


def test_backend_supports_everything_that_django_names():
    backend = default_task_backend
    assert backend.supports_defer
    assert backend.supports_async_task
    assert backend.supports_get_result
    assert backend.supports_priority


@both
def test_new_result_is_ready_and_unstarted(task):
    result = task.enqueue(value=[1])

    assert isinstance(result, framework.TaskResult)
    assert (type(result.id), result.status, result.backend) == (str, "READY", "default")
    assert (result.task, result.args, result.kwargs) == (task, [], {"value": [1]})
    assert (result.started_at, result.last_attempted_at, result.finished_at) == (None, None, None)
    assert (result.errors, result.attempts, result.is_finished) == ([], 0, False)
    with pytest.raises(ValueError, match="not finished"):
        _ = result.return_value


@both
@pytest.mark.parametrize(
    "options",
    [{}, {"priority": -100}, {"priority": 5.0}, {"queue_name": "pöst 1"}, {"run_after": LATER}],
    ids=str,
)
def test_enqueued_result_equals_the_stored_one(task, options):
    result = task.using(**options).enqueue({"b": 1, "a": [None]})

    assert result == task.get_result(result.id) == default_task_backend.get_result(result.id)
    assert task.get_result(result.id).task == task.using(**options)


@both
def test_success_has_a_value_and_times_in_order(task):
    result = run(task.enqueue("sent"))

    assert (result.status, result.return_value, result.errors) == ("SUCCESSFUL", "sent", [])
    assert result.enqueued_at <= result.started_at == result.last_attempted_at <= result.finished_at
    assert result.finished_at.utcoffset() == timedelta(0)
    assert result.attempts == 1


def test_failure_has_an_error_for_each_of_the_default_attempts():
    result = run(plain_fail.enqueue(), scheduled=True)

    assert (result.status, result.attempts, result.is_finished) == ("FAILED", 5, True)
    assert [error.exception_class for error in result.errors] == [ConnectionError] * 5
    assert result.errors[0].traceback.endswith("ConnectionError: no route\n")
    assert result.started_at < result.last_attempted_at <= result.finished_at
    with pytest.raises(ValueError, match="failed"):
        _ = result.return_value


def test_job_between_attempts_is_ready():
    result = run(fail.enqueue())

    assert (result.status, result.attempts, result.finished_at) == ("READY", 1, None)
    assert result.enqueued_at <= result.last_attempted_at == result.started_at


def test_running_job_reads_as_running():
    assert run(look_itself_up.enqueue()).return_value == ("RUNNING", 1, True, None)


@pytest.mark.parametrize("task", [with_context, plain_with_context], ids=["djbus", "django"])
def test_context_counts_attempts_from_one(task):
    result = run(task.enqueue(succeed_on=3), scheduled=True)

    assert notes() == [f"{n} RUNNING {result.id} {n - 1}" for n in (1, 2, 3)]
    assert (result.status, result.attempts, len(result.errors)) == ("SUCCESSFUL", 3, 2)


@both
def test_result_converts_to_a_dict_and_can_be_copied(task):
    result = run(task.enqueue(1))

    assert dataclasses.asdict(result)["args"] == [1]
    assert copy.deepcopy(result) == result


def test_result_of_a_djbus_task_can_be_pickled():
    result = run(echo.using(priority=3, backoff=2, labels={"a": "b"}).enqueue((1, 2)))

    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.skipif(django.VERSION < (6, 1), reason="Django's tasks can be pickled from 6.1")
def test_result_of_djangos_task_can_be_pickled():
    result = run(plain_echo.enqueue(1))

    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize(
    "wrong", ["123456789", "", "abc", "-1", "1.0", "1\0", "9" * 19, "9" * 5000, "²", None, 2**63]
)
def test_unknown_or_malformed_id_does_not_exist_and_spares_the_transaction(wrong):
    with pytest.raises(framework.TaskResultDoesNotExist):
        echo.get_result(wrong)

    assert not Job.objects.exists()


@both
def test_result_of_another_task_is_a_mismatch(task):
    with pytest.raises(framework.TaskResultMismatch):
        task.get_result(fail.enqueue().id)


def test_result_changes_only_when_refreshed():
    result = echo.enqueue(1)
    testing.drain()

    assert result.status == "READY"
    result.refresh()
    assert result == echo.get_result(result.id)


@pytest.mark.parametrize("task", [echo, plain_echo, async_echo, plain_async_echo])
def test_async_calls_do_what_the_sync_ones_do(task):
    result = async_to_sync(task.aenqueue)(value=7)
    assert async_to_sync(task.aget_result)(result.id) == result

    testing.drain()
    async_to_sync(result.arefresh)()
    assert result.return_value == task.call(7) == async_to_sync(task.acall)(7) == 7


def test_times_are_naive_and_local_without_use_tz(settings):
    settings.USE_TZ, settings.TIME_ZONE = False, "Asia/Tokyo"
    soon = datetime.now() + timedelta(hours=1)
    result = echo.using(run_after=soon).enqueue()

    assert result == echo.get_result(result.id)
    assert soon - timedelta(minutes=65) < result.enqueued_at < soon - timedelta(minutes=55)
    testing.advance(55 * 60)
    assert testing.drain() == 0
    testing.advance(5 * 60)
    assert run(result).finished_at.tzinfo is None
