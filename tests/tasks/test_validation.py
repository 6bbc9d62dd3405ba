"""The tasks that the backend refuses, and `QUEUES`."""

import functools
from datetime import date, datetime, timedelta

import pytest

import djbus
from djbus.models import Job
from tests.tasks import framework
from tests.tasks.framework import InvalidTask
from tests.tasks.samples import echo, plain_echo, run

pytestmark = pytest.mark.django_db
both = pytest.mark.parametrize("task", [echo, plain_echo], ids=["djbus", "django"])
decorators = pytest.mark.parametrize("declare", [djbus.task, framework.task])

anonymous = lambda: None  # noqa: E731


def undecorated():
    pass


class Holder:
    def method():
        pass


def with_tasks(settings, **entry):
    settings.TASKS = {"default": {"BACKEND": "djbus.Backend", **entry}}


@both
@pytest.mark.parametrize("priority", [101, -101, 1.5, "high", float("nan"), 10**400], ids=type)
def test_priority_is_a_whole_number_within_a_hundred(task, priority):
    with pytest.raises(InvalidTask, match="priority"):
        task.using(priority=priority)


@both
@pytest.mark.parametrize("when", [datetime(2200, 1, 1), date(2200, 1, 1), timedelta(1), 30])
def test_run_after_is_an_aware_datetime(task, when):
    with pytest.raises(InvalidTask, match="run_after"):
        task.using(run_after=when)


@both
@pytest.mark.parametrize("name", ["", " ", "a\0b", "a\nb", "\ud800", "q" * 201, 7], ids=ascii)
def test_queue_name_is_a_short_line_of_text(task, name):
    with pytest.raises(InvalidTask, match="queue_name"):
        task.using(queue_name=name)


@both
@pytest.mark.parametrize("name", ["with spaces", "почта", "q" * 100, "100%_'\"\\*"])
def test_any_other_queue_name_works(task, name):
    result = run(task.using(queue_name=name).enqueue())

    assert (result.status, task.get_result(result.id).task.queue_name) == ("SUCCESSFUL", name)


@both
@pytest.mark.parametrize("queues", [["default", "mail"], ("mail",), "mail"])
def test_queues_setting_limits_the_names(settings, task, queues):
    with_tasks(settings, QUEUES=queues)

    task.using(queue_name="mail").enqueue()
    with pytest.raises(InvalidTask, match="'m'"):
        task.using(queue_name="m")


@both
def test_enqueue_validates_again(settings, task):
    with_tasks(settings, QUEUES=["mail"])

    with pytest.raises(InvalidTask, match="default"):
        task.enqueue()
    with pytest.raises(InvalidTask, match="default"):
        djbus.enqueue_many([djbus.job(task)])


@both
def test_job_stays_readable_after_its_queue_left_the_setting(settings, task):
    result = task.using(queue_name="old").enqueue()
    with_tasks(settings, QUEUES=["default"])

    assert task.get_result(result.id).task.queue_name == "old"


@both
def test_result_names_the_backend_alias_that_took_the_job(settings, task):
    settings.TASKS = {**settings.TASKS, "second": {"BACKEND": "djbus.Backend"}}
    result = task.using(backend="second").enqueue()

    assert result.backend == "second"
    assert task.get_result(result.id) == result


@decorators
@pytest.mark.parametrize("func", [anonymous, Holder.method, undecorated])
def test_task_that_a_worker_could_not_find_is_never_enqueued(declare, func):
    with pytest.raises(InvalidTask, match="top level"):
        declare(func).enqueue()

    assert not Job.objects.exists()


@decorators
def test_only_a_module_level_function_is_a_task(declare):
    def nested():
        pass

    for wrong in (nested, Holder, functools.partial(undecorated), len, echo, "mail"):
        with pytest.raises(InvalidTask, match="module level"):
            declare(wrong)


@decorators
def test_context_must_be_the_first_parameter(declare):
    with pytest.raises(InvalidTask, match="context"):
        declare(takes_context=True)(echo.func)
