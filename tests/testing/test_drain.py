"""`drain`, `advance` and `enqueued`."""

from datetime import timedelta

import pytest
from django.utils import timezone

import djbus
from djbus import testing
from tests.support.databases import connect
from tests.tasks.samples import echo, fail, note, notes, plain_echo, run

pytestmark = pytest.mark.django_db


@djbus.task
def count_down(n):
    if n:
        count_down.enqueue(n - 1)


@djbus.task(max_attempts=2)
def steer(signal):
    raise getattr(djbus, signal)(60)


@djbus.task
def interrupted():
    raise KeyboardInterrupt


def test_drain_runs_what_jobs_enqueue_and_counts_the_runs():
    count_down.enqueue(3)

    assert (testing.drain(), testing.drain()) == (4, 0)


def test_tasks_error_is_recorded_and_raised_with_its_frames():
    result, behind = fail.enqueue(), echo.enqueue()

    with pytest.raises(ConnectionError, match="attempt 1") as caught:
        testing.drain()
    assert caught.traceback[-1].name == "fail"
    assert [(job.id, len(job.errors)) for job in testing.enqueued()] == [
        (result.id, 1),
        (behind.id, 0),
    ]


def test_retry_and_snooze_are_no_errors_until_the_job_dies():
    steer.enqueue("Retry")
    steer.using(priority=-1).enqueue("Snooze")
    assert testing.drain() == 2

    testing.advance(60)
    with pytest.raises(djbus.Retry):
        testing.drain()


def test_ctrl_c_stops_a_drain_that_raises_no_errors():
    interrupted.enqueue()

    with pytest.raises(KeyboardInterrupt):
        testing.drain(raise_errors=False)


def test_scheduled_runs_delayed_jobs_in_the_order_of_their_times():
    note.using(delay=timedelta(days=2), priority=100).enqueue("last")
    note.using(run_after=timezone.now() + timedelta(days=1)).enqueue("second")
    note.enqueue("first")

    assert (testing.drain(), testing.drain(scheduled=True)) == (1, 2)
    assert notes() == ["first", "second", "last"]


def test_endless_job_ends_the_drain_with_advice():
    steer.enqueue("Snooze")

    with pytest.raises(djbus.BusError, match=r"5 jobs.*max_jobs"):
        testing.drain(scheduled=True, max_jobs=5)


def test_max_jobs_can_be_met_exactly():
    count_down.enqueue(2)

    assert testing.drain(max_jobs=3) == 3


def test_advances_add_up_and_run_nothing_themselves():
    note.using(delay=timedelta(hours=2)).enqueue("delay")
    note.using(run_after=timezone.now() + timedelta(hours=2)).enqueue("run_after")

    testing.advance(timedelta(hours=1))
    assert testing.drain() == 0
    testing.advance(3600)
    assert (notes(), testing.drain()) == ([], 2)


def test_job_enqueued_after_an_advance_waits_its_whole_delay():
    testing.advance(timedelta(days=1))
    echo.using(delay=60).enqueue()

    assert testing.drain() == 0


@pytest.mark.parametrize("wrong", [-1, "later", None])
def test_advance_takes_a_duration(wrong):
    with pytest.raises(ValueError, match=r"advance\(\) must be seconds"):
        testing.advance(wrong)


def test_enqueued_gives_the_waiting_results_oldest_first():
    run(echo.enqueue("done"))
    retrying = run(fail.enqueue())
    late, plain, urgent = [
        task.enqueue() for task in (echo.using(delay=60), plain_echo, echo.using(priority=9))
    ]

    assert testing.enqueued() == [retrying, late, plain, urgent]
    assert testing.enqueued(echo) == [late, urgent]
    assert testing.enqueued(plain_echo) == [plain]
    with pytest.raises(TypeError, match="takes a task"):
        testing.enqueued(echo.func)


@pytest.mark.django_db(transaction=True)
def test_drain_passes_over_jobs_that_another_connection_has_locked():
    locked = [echo.enqueue(1), echo.using(delay=5).enqueue(2)]
    echo.enqueue(3)
    echo.using(delay=10).enqueue(4)

    with connect(autocommit=False) as other:
        ids = [int(job.id) for job in locked]
        other.execute("SELECT FROM djbus_job WHERE id = ANY(%s) FOR UPDATE", [ids])
        assert testing.drain(scheduled=True, max_jobs=10) == 2

    assert testing.drain(scheduled=True) == 2
