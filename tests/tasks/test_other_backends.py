"""`djbus.task` where `TASKS` is absent or names another backend. Those need no database."""

from datetime import date
from uuid import uuid4

import pytest
from asgiref.sync import async_to_sync

import djbus
from djbus import testing
from tests.tasks import framework
from tests.tasks.framework import DUMMY, IMMEDIATE, default_task_backend
from tests.tasks.samples import async_echo, echo, fail, plain_echo

TYPED = {"id": uuid4(), "days": (date(2026, 1, 1),)}


@djbus.task(takes_context=True, queue_name="mail", atomic=True, labels={"n": "{n}"})
def introduce(context, n):
    job = djbus.current_job()
    return context.attempt, job.queue_name, dict(job.labels)


@pytest.fixture
def use(settings):
    def use(backend, **entry):
        settings.TASKS = {"default": {"BACKEND": backend, **entry}}

    return use


def test_without_tasks_djbus_task_is_stored_and_djangos_runs_inline(site):
    source = """
        from tests.tasks.samples import echo, plain_echo
        result = echo.using(queue_name="mail").enqueue("stored")
        result.refresh()
        print(result.status, plain_echo.enqueue("inline").status)
    """

    assert site(startup="del TASKS").shell(source).output.split() == ["READY", "SUCCESSFUL"]
    assert [result.args for result in testing.enqueued()] == [["stored"]]


@pytest.mark.parametrize("task", [echo, async_echo])
def test_immediate_runs_it_at_once_with_typed_values(use, task):
    use(IMMEDIATE)
    result = task.using(delay=60, max_attempts=2).enqueue(TYPED)

    assert (result.args, result.return_value, result.task.func) == ([TYPED], TYPED, task.func)
    assert djbus.wait(result) == result
    assert async_to_sync(task.aenqueue)(value=TYPED).return_value == TYPED


def test_immediate_gives_a_context_and_a_current_job(use):
    use(IMMEDIATE)

    assert introduce.enqueue(7).return_value == (1, "mail", {"n": "7"})


def test_immediate_does_not_retry(use):
    use(IMMEDIATE)
    result = fail.enqueue(times=1)

    assert (result.status, result.errors[0].exception_class) == ("FAILED", ConnectionError)


def test_dummy_keeps_it_with_typed_values_and_its_queue(use):
    use(DUMMY)
    task = echo.using(queue_name="mail", delay=60)
    result = task.enqueue(TYPED)

    assert (result.status, result.task, result.args) == ("READY", task, [TYPED])
    assert default_task_backend.results == [result] == [echo.get_result(result.id)]
    with pytest.raises(djbus.BusError, match="cannot follow"):
        djbus.wait(result)


@pytest.mark.parametrize("backend", [IMMEDIATE, DUMMY])
def test_what_djbus_would_refuse_is_refused_there_too(use, backend):
    use(backend, QUEUES=["default"])

    with pytest.raises(TypeError, match="too many"):
        echo.enqueue(1, 2)
    with pytest.raises(ValueError, match="NUL"):
        echo.enqueue("\0")
    with pytest.raises(framework.InvalidTask, match="mail"):
        introduce.enqueue(1)


def test_enqueue_many_goes_there_too(use):
    use(DUMMY)
    ids = djbus.enqueue_many([djbus.job(echo, 1), djbus.job(plain_echo, 2)])

    stored = [(result.id, result.args) for result in default_task_backend.results]
    assert stored == [(ids[0], [1]), (ids[1], [2])]


@pytest.mark.django_db
def test_enqueue_many_keeps_the_order_across_backends(settings):
    settings.TASKS = {**settings.TASKS, "dummy": {"BACKEND": DUMMY}}
    tasks = [echo, echo.using(backend="dummy"), echo]
    ids = djbus.enqueue_many(djbus.job(task, n) for n, task in enumerate(tasks))

    stored = [task.get_result(id).args for task, id in zip(tasks, ids, strict=True)]
    assert stored == [[0], [1], [2]]
