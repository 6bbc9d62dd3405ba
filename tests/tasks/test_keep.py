from datetime import timedelta

import pytest

import djbus
from djbus import testing
from djbus.models import FailedEvent, FinishedJob
from tests.tasks.framework import TaskResultDoesNotExist
from tests.tasks.samples import echo, fail, note, notes, run

pytestmark = pytest.mark.django_db


@djbus.task(keep=timedelta(days=30))
def audited():
    pass


def is_kept(result):
    try:
        result.refresh()
    except TaskResultDoesNotExist:
        return False
    return True


def test_finished_job_is_kept_for_a_week_unless_its_task_says_otherwise():
    results = [echo.using(keep=3600).enqueue(), echo.enqueue(), audited.enqueue()]
    testing.drain()

    kept = []
    for hours in (0.9, 0.2, 166, 1, 551, 1):
        testing.advance(timedelta(hours=hours))
        kept.append(sum(map(is_kept, results)))
    assert kept == [3, 2, 2, 1, 1, 0]


def test_failures_are_deleted_with_their_job(settings):
    settings.DJBUS = {"KEEP_FINISHED": 60}
    result = run(fail.enqueue(times=1), scheduled=True)
    assert FailedEvent.objects.count() == 1

    testing.advance(61)
    assert (is_kept(result), FailedEvent.objects.count()) == (False, 0)


@pytest.mark.parametrize("atomic", [False, True])
def test_keep_zero_stores_nothing_of_a_success(atomic):
    note.using(keep=0, atomic=atomic).enqueue("ran")
    fail.using(keep=0, atomic=atomic).enqueue(times=1)
    testing.drain(scheduled=True, raise_errors=False)

    assert (notes(), FinishedJob.objects.count(), FailedEvent.objects.count()) == (["ran"], 0, 0)


def test_dead_job_waits_for_an_operator_whatever_its_keep():
    result = run(fail.using(keep=0, max_attempts=1).enqueue())
    testing.advance(timedelta(days=3650))

    assert is_kept(result)
    assert len(result.errors) == 1
