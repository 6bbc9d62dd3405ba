"""Logs in real workers."""

from django.db import connection, transaction

from djbus.models import FinishedJob, Job, JobLog
from djbus.testing import logged
from tests.project import talking
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import returned
from tests.support.waiting import wait_for


def texts(job):
    return [line.text for line in logged(job)]


def test_jobs_side_by_side_keep_their_own_lines_and_the_console_is_as_it_was(runbus, tmp_path):
    host = runbus(DJBUS={"WORKERS": {"all": {"threads": 2, "coroutines": 4}}})
    threaded = {name: talking.use_threads.enqueue(str(tmp_path), name) for name in "ab"}
    awaited = {name: talking.use_coroutines.enqueue(str(tmp_path), name) for name in "ab"}
    for name, job in threaded.items():
        returned(job)
        assert texts(job) == [f"{name} thread", f"{name} pool", f"{name} print"]
    for name, job in awaited.items():
        returned(job)
        parts = ("main", "part 1", "part 2", "sync", "executor")
        assert texts(job) == [f"{name} {part}" for part in parts]

    job = talking.say_until.enqueue(str(gate := tmp_path / "gate"))
    wait_for(lambda: texts(job) == ["before", "warned"])
    assert Job.objects.get().state == "running"
    # A lock on the logs holds up no outcome, and the lines follow once it is gone.
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("LOCK djbus_joblog")
        gate.touch()
        wait_for(FinishedJob.objects.filter(id=job.id).exists)
    wait_for(lambda: texts(job) == ["before", "warned", "after"])
    assert host.log.count("warned") == 1
    assert "before" not in host.log


def test_attempts_that_crash_keep_what_was_stored_also_in_a_process_of_their_own(runbus, tmp_path):
    runbus()
    job = talking.crash_at.enqueue(str(gate := tmp_path / "gate"))
    for runs in (1, 2, 3):
        wait_for(lambda runs=runs: texts(job) == ["last words"] * runs)
        gate.touch()


def test_lines_outlast_an_outage(runbus, proxy, tmp_path):
    runbus(WORKERS_ONLY, DATABASES={"default": proxy.database})
    job = talking.say_until.enqueue(str(gate := tmp_path / "gate"))
    wait_for(lambda: texts(job))
    lost = proxy.lose_request(b"store_logs")
    gate.touch()
    returned(job)
    assert lost.is_set()
    assert texts(job) == ["before", "warned", "after"]
    assert JobLog.objects.count() == 1
