"""What middleware and operators are told about a Celery job."""

from contextlib import contextmanager
from io import StringIO

import celery
import pytest
from django.core.management import call_command

from djbus import testing
from djbus.models import DeadJob, FinishedJob, Job
from tests.contrib.celery import run_tasks as tasks

pytestmark = pytest.mark.django_db
seen = []


class Watching:
    @contextmanager
    def around_run(self, job):
        try:
            yield
        except Exception as error:
            seen.append(type(error))
            raise


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.django_db(transaction=True)
def test_middleware_sees_a_tasks_error(settings, caplog, atomic):
    options = {"write": {"atomic": atomic}}
    settings.DJBUS = {"MIDDLEWARE": [f"{__name__}.Watching"], "TASK_OPTIONS": options}
    seen.clear()
    tasks.write.delay("undone", fails=True)
    testing.drain(raise_errors=False)

    assert seen == [ValueError]
    assert DeadJob.objects.get().attempts == 1
    assert "committed" not in caplog.text


def test_unlimited_retries_are_not_shown_as_a_number(monkeypatch):
    monkeypatch.setattr(tasks.again, "max_retries", None)
    tasks.again.delay(0, countdown=3600)
    testing.drain()
    call_command("bus", "show", str(Job.objects.get().id), stdout=(out := StringIO()))

    assert "1 of ∞" in out.getvalue()
    assert "000,000" not in out.getvalue()


def test_an_ignored_result_that_is_too_large_to_show_does_not_end_its_chain(settings):
    @tasks.app.task(name="large", shared=False, ignore_result=True)
    def large():
        return "x" * 3000

    settings.DJBUS = {"MAX_PAYLOAD": 2000}
    (large.s() | tasks.add.si(1, 2)).delay()
    testing.drain()

    results = FinishedJob.objects.order_by("id").values_list("task", "result")
    assert list(results) == [("large", '"<str>"'), ("add", "3")]


def test_an_atomic_member_that_fails_before_it_starts_fails_its_chord(settings):
    class Refusing(celery.Task):
        def before_start(self, task_id, args, kwargs):
            raise ValueError("not ready")

    @tasks.app.task(name="refused", shared=False, base=Refusing)
    def refused(): ...

    settings.DJBUS = {"TASK_OPTIONS": {"refused": {"atomic": True}}}
    result = celery.chord([refused.s(), tasks.add.s(1, 2)], tasks.note.s()).delay()
    testing.drain(raise_errors=False)

    assert (result.state, DeadJob.objects.get().task) == ("FAILURE", "refused")
