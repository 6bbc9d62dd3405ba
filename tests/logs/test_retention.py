"""Logs go with their jobs."""

import pytest
from django.db import connection

import djbus
from djbus.db.caller import Caller
from djbus.models import FinishedJob, JobLog
from djbus.store import logs
from djbus.testing import advance, drain, logged
from tests.project import talking

pytestmark = pytest.mark.django_db


@djbus.task
def poll():
    print("polled")
    raise djbus.Snooze(0)


def test_logs_are_pruned_with_their_job_and_a_dead_job_keeps_its_own():
    talking.say.enqueue("hello")
    dead = talking.fail_atomically.enqueue()
    drain(scheduled=True, raise_errors=False)
    advance("8d")
    assert set(JobLog.objects.values_list("job_id", flat=True)) == {int(dead.id)}


@pytest.mark.parametrize("fails_once", [False, True])
def test_a_job_that_is_not_kept_leaves_no_log(fails_once):
    talking.say_unkept.enqueue(fails_once)
    assert drain(scheduled=True, raise_errors=False) == 1 + fails_once
    assert not JobLog.objects.exists()


def test_a_chunks_lines_are_stored_once_and_stay_until_its_last_item_has_gone():
    jobs = [talking.say_all.enqueue(number) for number in range(3)]
    drain()
    assert JobLog.objects.exclude(lines="").count() == 1
    for job in jobs:
        assert [line.text for line in logged(job)] == ["got 3 items"]
        # This is how 0.1.0 prunes.
        FinishedJob.objects.filter(id=job.id).delete()
        assert logs.sweep(Caller(), 0) == 0
    assert not JobLog.objects.exists()


def test_a_job_that_runs_for_ever_keeps_its_latest_runs():
    poll.enqueue()
    with pytest.raises(djbus.BusError, match="more are due"):
        drain(scheduled=True, max_jobs=103)
    assert sorted(JobLog.objects.values_list("claim", flat=True)) == list(range(4, 104))


def test_a_log_that_is_refused_does_not_fail_its_job(caplog):
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE djbus_joblog ADD CONSTRAINT never CHECK (false)")
    talking.say.enqueue("hello")
    drain()
    assert FinishedJob.objects.get().outcome == "succeeded"
    assert "What jobs have logged cannot be stored" in caplog.text
