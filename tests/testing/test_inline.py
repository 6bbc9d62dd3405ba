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


@djbus.task(ordered=djbus.Ordered(on_dead="skip"))
def count_down(n, fails=False):
    if n:
        count_down.enqueue(n - 1)
    Note.objects.create(text=str(n))
    if fails:
        raise ConnectionError


@djbus.task(concurrency=djbus.Concurrency(1))
def branch(path):
    for turn in "lr" if len(path) < 2 else "":
        branch.enqueue(path + turn)
    Note.objects.create(text=path)


@djbus.task(ordered=True)
def again():
    again.enqueue()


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


def test_successor_on_an_ordered_key_runs_once_its_predecessor_has_ended():
    before = note.enqueue("before")
    with testing.inline():
        result = count_down.enqueue(3)
        assert notes() == ["3", "2", "1", "0"]

    assert (result.args, result.status, testing.enqueued()) == ([3], "SUCCESSFUL", [before])


def test_jobs_that_wait_for_the_slot_of_their_parent_run_after_it():
    with testing.inline():
        branch.enqueue("")

    assert notes() == ["", "l", "r", "ll", "lr", "rl", "rr"]


@pytest.mark.parametrize(("attempts", "ran"), [(1, ["1", "0"]), (2, ["1"])], ids=["dead", "retry"])
def test_successor_follows_a_skipped_job_but_does_not_pass_a_retry(attempts, ran):
    with testing.inline(raise_errors=False):
        count_down.using(max_attempts=attempts).enqueue(1, fails=True)

    assert notes() == ran


def test_endless_chain_of_successors_is_an_error(monkeypatch):
    monkeypatch.setattr("djbus.testing.runner._MOST_SUCCESSORS", 5)

    with pytest.raises(djbus.BusError, match="keeps enqueueing"), testing.inline():
        again.enqueue()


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
