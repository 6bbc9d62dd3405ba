from datetime import UTC, datetime
from decimal import Decimal

import pytest
from celery import chain, chord, group
from celery.backends.cache import CacheBackend
from celery.exceptions import ChordError, TaskRevokedError
from celery.exceptions import TimeoutError as CeleryTimeout
from django.db import transaction
from django.urls import reverse

import djbus
from djbus import testing
from djbus.contrib.celery import Celery
from djbus.db.caller import Caller
from djbus.exceptions import BusError
from djbus.models import DeadJob, FinishedJob, Job, StoredValue
from djbus.store import upkeep
from tests.contrib.celery import result_tasks as tasks
from tests.contrib.celery.result_tasks import add, app, check, echo, errback

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _fresh():
    tasks.calls.clear()
    tasks.broken.clear()


def drain(**options):
    testing.drain(raise_errors=False, **options)


def state(result):
    """An `AsyncResult` keeps the first final state that it sees."""
    return app.AsyncResult(result.id).state


def job_of(result):
    return Job.objects.get(labels__celery_id=result.id).id


def prune(after):
    testing.advance(after)
    upkeep.prune(Caller(), 86400)


@pytest.mark.parametrize("value", [None, 0, {"at": datetime(2027, 1, 2, tzinfo=UTC)}, Decimal(1)])
def test_a_plain_result_is_the_jobs_own_row(value):
    result = echo.delay(value)
    assert result.state == "PENDING"
    drain()

    assert (result.get(), result.state, result.children) == (value, "SUCCESS", [])
    assert result.date_done == FinishedJob.objects.get().finished_at
    assert not StoredValue.objects.exists()


def test_what_a_row_cannot_hold_is_stored_beside_it_until_retention_ends():
    large, parent, odd = tasks.large.delay(), tasks.spawn.delay(), echo.delay("a\0b")
    saved = group(add.s(1, 1), add.s(2, 2))()
    saved.save()
    drain()

    assert (len(large.get()), odd.get()) == (3_000_000, "a\0b")
    assert [(child.id, child.get()) for child in parent.children] == [(parent.get(), 3)]
    assert app.GroupResult.restore(saved.id).get() == [2, 4]
    prune("25h")
    assert (state(large), app.GroupResult.restore(saved.id)) == ("PENDING", None)
    assert not StoredValue.objects.exists()


def test_a_failure_is_kept_with_its_dead_job_and_a_redrive_replaces_it():
    tasks.broken.add(1)
    result = check.delay(1)
    drain()
    prune("25h")

    with pytest.raises(KeyError) as raised:
        result.get()
    assert raised.value.args == (1, "broken")
    assert 'raise KeyError(number, "broken")' in result.traceback
    tasks.broken.clear()
    djbus.redrive(DeadJob.objects.get().id)
    assert state(result) == "PENDING"
    drain()
    assert app.AsyncResult(result.id).get() == 1


def test_a_retry_an_ignored_result_and_a_state_of_the_tasks_own():
    retried, ignored, own = tasks.again.delay(), tasks.ignored.delay(1), tasks.stop_at.delay("HALF")
    drain()

    assert (retried.state, repr(retried.result)) == ("RETRY", "KeyError('later')")
    assert state(ignored) == "PENDING"
    assert (own.state, own.info) == ("HALF", {"current": 3, "total": 4})
    drain(scheduled=True)
    assert retried.get() == "done"


def test_forget_erases_a_result():
    tasks.broken.add(1)
    results = [check.delay(1), check.delay(2)]
    drain()
    for result in results:
        result.forget()

    assert [result.state for result in results] == ["PENDING", "PENDING"]
    assert FinishedJob.objects.get().result is None


def test_result_extended_and_track_started():
    own = Celery("extended", set_as_current=False)
    own.conf.update(result_extended=True, task_track_started=True)

    @own.task(shared=False, name="results.look", bind=True)
    def look(self, x, y):
        return own.AsyncResult(self.request.id).state

    result = look.delay(1, y=2)
    drain()
    assert result.get() == "STARTED"
    assert (result.name, result.args, result.kwargs) == ("results.look", [1], {"y": 2})
    assert (result.queue, result.retries) == ("celery", 0)


def test_get_refuses_to_wait_for_a_task_of_its_own_transaction(transactional_db):
    earlier = add.delay(1, 1)
    with transaction.atomic():
        for sent in (
            add.delay(1, 1),
            (add.s(1, 1) | add.s(1))(),
            group(add.s(1, 1), add.s(1, 2))(),
        ):
            with pytest.raises(BusError, match="sent in this transaction"):
                sent.get(timeout=5)
        with pytest.raises(CeleryTimeout):
            earlier.get(timeout=0.01)


def test_nested_canvases_give_celerys_results():
    inner = chord([add.s(1, 1), add.s(2, 2) | add.s(1)], echo.s())
    nested = chord([inner, tasks.ignored.s(7)], echo.s())()
    grown = chord([tasks.grow.s(1), add.s(5, 5)], echo.s())()
    replaced = (tasks.become.s(group(add.s(1, 1), add.s(2, 2))) | echo.s())()
    drain()

    assert nested.get() == [[2, 5], 7]
    assert sorted(grown.get()) == [1, 2, 10]
    assert replaced.get() == replaced.parent.get() == [2, 4]


def test_a_member_that_runs_again_is_counted_once():
    result = chord([tasks.twice.s(2), add.s(2, 2).set(countdown=60)], echo.s())()
    drain()
    assert (FinishedJob.objects.count(), tasks.calls) == (2, [])

    prune("48h")
    drain()
    assert (result.get(follow_parents=False), tasks.calls) == ([2, 4], [[2, 4]])


def test_get_raises_the_error_of_a_member_that_fails_as_it_waits(transactional_db):
    tasks.broken.add(1)
    result = chord([check.s(1), check.s(2)], echo.s())()
    with pytest.raises(KeyError):
        result.get(timeout=40, on_interval=lambda *_: drain())


def test_a_redrive_lets_a_failed_canvas_go_on():
    tasks.broken.add(1)
    body = echo.s().on_error(errback.s())
    result = chain(chord([check.s(1) | add.s(1), check.s(5)], body), echo.s())()
    drain()

    assert tasks.calls == [(result.parent.id, "ChordError")]
    assert isinstance(app.AsyncResult(result.id).result, ChordError)
    prune("48h")
    tasks.broken.clear()
    tasks.calls.clear()
    djbus.redrive(DeadJob.objects.get().id)
    drain()
    assert (app.AsyncResult(result.id).get(), tasks.calls) == ([2, 5], [[2, 5], [2, 5]])


@pytest.mark.parametrize("atomic", [False, True])
def test_errbacks_are_called_once_and_need_no_further_job(settings, atomic):
    settings.DJBUS = {"TASK_OPTIONS": {"results.check": {"atomic": atomic}}}
    tasks.broken.add(1)
    result = check.apply_async((1,), link_error=[errback.s(), tasks.errback_job.s()])
    drain()

    assert tasks.calls == [(result.id, "KeyError"), result.id]
    assert [job.task for job in FinishedJob.objects.all()] == ["results.errback_job"]
    assert result.result.args == (1, "broken")


@pytest.mark.parametrize("end", ["revoke", "control", "cancel", "discard", "expire"])
def test_a_member_that_never_runs_is_revoked_and_fails_its_chord(end):
    member = add.s(1, 1).set(countdown=60, expires=30)
    first = member.freeze()
    result = chord([member | add.s(1), add.s(2, 2)], echo.s().on_error(errback.s()))()
    {
        "revoke": first.revoke,
        "control": lambda: app.control.revoke([first.id]),
        "cancel": lambda: djbus.cancel(job_of(first)),
        "discard": lambda: djbus.discard(job_of(first)),
        "expire": lambda: testing.advance(40),
    }[end]()
    drain()

    with pytest.raises(TaskRevokedError):
        first.get()
    assert (state(result), tasks.calls) == ("FAILURE", [(result.id, "ChordError")])


def test_the_job_that_reports_an_end_shows_no_argument(admin_client):
    sent = add.apply_async(("hunter2", 1), link_error=errback.s())
    sent.revoke()

    page = admin_client.get(reverse("djbus:job", args=[Job.objects.get().id])).text
    assert "report_end" in page
    assert "hunter2" not in page


def test_a_task_that_is_revoked_before_it_is_sent_never_runs():
    result = (add.s(1, 1) | echo.s())()
    result.revoke()
    assert state(result) == "REVOKED"
    drain()

    assert (state(result), result.parent.get(), tasks.calls) == ("REVOKED", 2, [])
    app.backend.mark_as_started("elsewhere")
    assert app.control.revoke([result.parent.id, "elsewhere"], reply=True)
    assert (state(result.parent), app.backend.get_state("elsewhere")) == ("SUCCESS", "STARTED")


def test_other_remote_control_is_refused_by_name():
    for name, command in {
        "ping": app.control.ping,
        "active": app.control.inspect().active,
        "purge": app.control.purge,
        "revoke_by_stamped_headers": lambda: app.control.revoke_by_stamped_headers({"a": 1}),
    }.items():
        with pytest.raises(BusError, match=f"command '{name}' is not supported"):
            command()


def test_a_projects_own_backend_is_kept_and_told_of_every_end():
    own = Celery("own", set_as_current=False, backend="cache+memory://")

    @own.task(shared=False, name="results.own")
    def total(numbers):
        return sum(numbers)

    result, cancelled = chord([total.s([1]), total.s([2])], total.s())(), total.delay([])
    djbus.cancel(job_of(cancelled))
    drain()

    assert isinstance(own.backend, CacheBackend)
    assert (result.get(), cancelled.state) == (3, "REVOKED")
    assert not StoredValue.objects.exists()
