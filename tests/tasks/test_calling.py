"""A task is still a function."""

import inspect
import pickle
import pydoc
from dataclasses import FrozenInstanceError
from unittest import mock

import pytest
from asgiref.sync import async_to_sync
from django.template import Context, Template

import djbus
from djbus import testing
from djbus.exceptions import NoCurrentJob
from tests.tasks.framework import task as django_task


@djbus.task
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@django_task
def theirs(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@djbus.subscribe("calling.heard")
def listener(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@djbus.task
async def later(a):
    return await djbus.current_job().astep("double", lambda: a * 2)


@djbus.task(takes_context=True)
def with_context(context, a):
    return context, a


@djbus.task(chunk=djbus.Chunk(10))
def doubled(items):
    return [item * 2 for item, _ in zip(items, djbus.current_job().chunk, strict=True)]


@djbus.task
def with_steps(a):
    job = djbus.current_job()
    job.progress(1, 2)
    job.sleep("rest", "3d")
    children = [djbus.job(add, a), djbus.job(later, a), djbus.job(doubled, a)]
    return [job.step("add", add, a, 5), *job.call("children", children)]


@djbus.task
def job_id():
    return (job := djbus.current_job(None)) and job.id


@djbus.task
def calls_another():
    return job_id()


each_kind = pytest.mark.parametrize("task", [add, theirs, listener], ids=lambda one: one.__name__)


@each_kind
def test_it_has_the_functions_name_doc_and_signature_and_runs_it(task):
    assert task(1, b=2) == 3
    for one in (task, task.using(priority=1), pickle.loads(pickle.dumps(task))):
        assert (one.__name__, one.__module__) == (task.func.__name__, __name__)
        assert one.__doc__ == "Add two numbers."
        assert str(inspect.signature(one)) == "(a: int, b: int = 1) -> int"
    assert "Add two numbers." in pydoc.render_doc(task)
    assert Template("{{ task.name }}").render(Context({"task": task})) == task.name


def test_an_async_task_gives_a_coroutine():
    async def caller():
        return await later(4)

    assert async_to_sync(caller)() == 8


def test_a_context_is_supplied_unless_one_is_passed():
    context, a = with_context(7)
    assert (context.attempt, context.task_result.args, a) == (1, [7], 7)
    assert with_context(context, 8) == (context, 8)
    assert with_context(None, 8) == (None, 8)


def test_chunks_steps_and_children_run_without_a_database():
    assert doubled([1, 2]) == [2, 4]
    assert with_steps(3) == [8, 4, 6, 6]
    assert job_id() is None
    with pytest.raises(NoCurrentJob):
        djbus.current_job()


@pytest.mark.django_db
def test_a_call_within_a_job_is_part_of_that_job():
    with testing.inline():
        result = calls_another.enqueue()
    assert result.return_value == result.id


@each_kind
def test_enqueue_can_be_patched_and_is_restored(task):
    real = task.enqueue
    by_path = mock.patch(f"{__name__}.{task.__name__}.enqueue")
    for patch in (by_path, mock.patch.object(task, "enqueue", autospec=True)):
        with patch as fake:
            task.enqueue(7)
        fake.assert_called_once_with(7)
        assert task.enqueue == real
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(task, "enqueue", str)
        assert task.enqueue(7) == "7"
    assert task.enqueue == real
    assert task.using(priority=1).enqueue.__self__.priority == 1
    with pytest.raises(FrozenInstanceError):
        task.priority = 1


def test_celerys_methods_say_what_to_write():
    with pytest.raises(AttributeError, match=r"no delay\(\). Write add.enqueue\(...\)"):
        add.delay(1)
    with pytest.raises(AttributeError, match=r"Write add.using\(delay="):
        add.apply_async((1,), countdown=5)
    assert add.using(delay="5m").delay == 300
