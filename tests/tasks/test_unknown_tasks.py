"""Jobs that were stored by other code than the one that runs them."""

from datetime import timedelta

import pytest

import djbus
from djbus import testing
from djbus.exceptions import UnknownTask
from djbus.models import DeadJob, Job
from tests.project.models import Note
from tests.tasks.framework import default_task_backend
from tests.tasks.samples import echo, fail, notes, plain_echo, plain_fail, run

pytestmark = pytest.mark.django_db


@djbus.task(aliases=["gone.module.old_name", f"{__name__}.older_name"])
def renamed(value):
    return f"renamed {value}"


def no_task(*args):
    Note.objects.create(text="called")


class Lookalike:
    func = call = __call__ = staticmethod(no_task)


lookalike = Lookalike()


def stored_as(result, **columns):
    Job.objects.filter(pk=result.id).update(**columns)
    return result


@pytest.mark.parametrize("alias", renamed.aliases)
def test_job_stored_under_an_alias_runs_the_renamed_task(alias):
    result = stored_as(echo.enqueue(1), task=alias)
    assert [each.id for each in testing.enqueued(renamed)] == [result.id]

    testing.drain()
    assert renamed.get_result(result.id).return_value == "renamed 1"


def test_two_tasks_cannot_share_an_alias():
    with pytest.raises(ValueError, match=r"both claim the alias 'gone\.module\.old_name'"):
        djbus.task(aliases="gone.module.old_name")(echo.func)


@pytest.mark.parametrize(
    "columns",
    [
        {"task": "newer.tasks.added"},
        {"task": f"{__name__}.added"},
        {"payload": '[[1],{"added":2}]'},
        {"overrides": '{"retry_on":["newer.errors:Added"]}'},
    ],
    ids=["module", "function", "argument", "error class"],
)
def test_job_for_newer_code_waits_an_hour_spending_no_attempt_and_then_dies(columns):
    result, neighbour = stored_as(echo.using(max_attempts=1).enqueue(1), **columns), echo.enqueue(2)

    for minutes in (0, 1, 58):
        testing.advance(timedelta(minutes=minutes))
        assert (run(result, scheduled=True).status, result.attempts) == ("READY", 0)
    assert (result.errors, run(neighbour).return_value) == ([], 2)

    testing.advance(timedelta(minutes=2))
    assert run(result).status == "FAILED"
    assert result.errors[-1].exception_class is UnknownTask
    assert "added" in DeadJob.objects.get(cause="unknown_task").message.lower()


def test_waiting_job_runs_once_the_code_has_its_task():
    result = run(stored_as(echo.enqueue(1), task="newer.tasks.added"))
    stored_as(result, task=echo.module_path)
    testing.advance(60)

    assert (run(result).return_value, result.attempts) == (1, 1)


def test_job_of_a_missing_task_can_be_viewed():
    result = stored_as(echo.using(priority=3).enqueue(1), task="newer.tasks.added")
    viewed = default_task_backend.get_result(result.id)

    assert (viewed.task.module_path, viewed.task.priority) == ("newer.tasks.added", 3)
    assert viewed.args == [1]


@pytest.mark.parametrize(
    "name", ["no_task", "Lookalike", "lookalike", "Lookalike.func", "renamed.func", "Note"]
)
def test_importable_thing_that_is_no_task_is_never_called(name):
    result = run(stored_as(echo.enqueue(1), task=f"{__name__}.{name}"))
    testing.advance(timedelta(hours=2))

    assert (run(result).status, notes()) == ("FAILED", [])
    assert result.errors[0].exception_class is UnknownTask


@pytest.mark.parametrize("path", ["", "nodots", ".", "..relative.x", "pytest.__main__.x", "a b.c"])
def test_malformed_path_is_an_unknown_task(path):
    stored_as(echo.enqueue(), task=path)

    with pytest.raises(UnknownTask):
        testing.drain()


def test_module_that_fails_to_import_is_named_with_its_error(tmp_path, monkeypatch):
    (tmp_path / "half_deployed.py").write_text("raise SystemExit('no licence key')")
    monkeypatch.syspath_prepend(tmp_path)
    stored_as(echo.enqueue(), task="half_deployed.send")

    with pytest.raises(UnknownTask, match=r"half_deployed\.send.*no licence key"):
        testing.drain()


def test_job_keeps_its_options_when_its_task_moves_to_djangos_decorator():
    result = stored_as(fail.using(retry_on=KeyError).enqueue(), task=plain_fail.module_path)

    assert (run(result).status, result.attempts) == ("FAILED", 1)


def test_option_that_only_newer_djbus_knows_does_not_stop_the_job():
    result = stored_as(plain_echo.enqueue(1), overrides='{"added":1}')

    assert run(result).return_value == 1


@pytest.mark.parametrize("columns", [{"payload": "{"}, {"payload": "7"}, {"overrides": "{"}])
def test_damaged_row_dies_and_can_be_viewed(columns):
    result = stored_as(echo.enqueue(1), **columns)

    assert run(result, scheduled=True).status == "FAILED"
