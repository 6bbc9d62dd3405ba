import pytest
from asgiref.sync import async_to_sync

import djbus
from djbus import testing
from tests.project.models import Note
from tests.tasks.samples import async_echo, echo, fail, note, notes, plain_echo

pytestmark = pytest.mark.django_db


@djbus.task
def parent():
    before = djbus.current_job().id
    note.enqueue("child")
    Note.objects.create(text="parent")
    return djbus.current_job().id == before


@pytest.mark.parametrize("task", [echo, plain_echo, async_echo, echo.using(delay=60, atomic=True)])
def test_enqueue_returns_the_finished_result(task):
    with testing.inline():
        result = task.enqueue(7)

    assert result.return_value == 7
    assert result == task.get_result(result.id)


def test_only_jobs_enqueued_inside_are_run():
    before = note.enqueue("before")
    with testing.inline():
        note.enqueue("inside")
    after = note.enqueue("after")

    assert (notes(), testing.enqueued()) == (["inside"], [before, after])


def test_job_of_a_job_runs_within_it():
    with testing.inline():
        assert parent.enqueue().return_value is True

    assert notes() == ["child", "parent"]


def test_error_is_raised_from_enqueue_and_ends_the_block():
    with pytest.raises(ConnectionError), testing.inline():
        fail.enqueue()

    assert echo.enqueue().status == "READY"


def test_error_can_be_left_in_the_result():
    with testing.inline(raise_errors=False):
        result = fail.using(max_attempts=1).enqueue()

    assert (result.status, result.errors[0].exception_class) == ("FAILED", ConnectionError)


def test_result_is_given_although_it_is_not_kept():
    with testing.inline():
        assert echo.using(keep=0).enqueue(7).return_value == 7


@testing.inline()
def test_as_a_decorator_it_covers_bulk_and_async_enqueues():
    djbus.enqueue_many(djbus.job(note, text) for text in "ab")

    assert notes() == ["a", "b"]
    assert async_to_sync(async_echo.aenqueue)(7).return_value == 7
