"""When the database itself holds jobs up, `why` and the verdict name the cause."""

from contextlib import contextmanager

import pytest
from django.db import connection
from django.urls import reverse

import djbus
from djbus import testing
from djbus.db import routines
from djbus.insight.base import table_locks
from djbus.models import FinishedJob, Job
from djbus.telemetry import metrics
from tests.cli.console import bus, data
from tests.insight import fleet
from tests.project.tasks import mark
from tests.support.databases import connect, query, sessions
from tests.support.waiting import wait_for
from tests.tasks.samples import echo

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.setattr(table_locks, "PATIENCE", 0.05)
    fleet.scheduler()
    return fleet.worker()


@contextmanager
def holding(*statements):
    with connect(autocommit=False) as other:
        for statement in statements:
            other.execute(statement)
        yield other.info.backend_pid
        other.rollback()


def found(code):
    return wait_for(lambda: next((one for one in djbus.health().reasons if one.code == code), None))


def test_table_that_cannot_be_read_is_named_everywhere(worker, admin_client):
    job = echo.enqueue()
    with holding("LOCK TABLE djbus_finishedjob") as pid:
        health, reason, status = djbus.health(), djbus.why(job), bus("status")
        overview = admin_client.get(reverse("djbus:overview"))
        jobs = admin_client.get(reverse("djbus:jobs"))
        texts = [health.reasons[0], reason, status.out, bus("why", job.id).out, bus("jobs").err]
        for text in (*texts, overview.content, jobs.content):
            assert f"session {pid}" in " ".join(str(text).split())
            assert "djbus_finishedjob" in str(text)
        assert bus("why", job.id).code == 3
        assert b'djbus_verdict{verdict="stalled"} 1' in metrics.scrape()

    assert (health.verdict, reason.code, status.code) == ("stalled", "table_locked", 3)
    assert (overview.status_code, jobs.status_code) == (200, 503)
    assert djbus.health().verdict == "ok"


def test_table_that_cannot_be_written_is_the_reason_of_jobs_that_would_move(worker):
    running, ready, later = echo.enqueue(), echo.enqueue(), echo.using(delay=60).enqueue()
    fleet.claim(worker)
    with holding("LOCK TABLE djbus_finishedjob IN SHARE MODE") as pid:
        assert found("table_locked").facts["pid"] == pid
        reasons = [djbus.why(job) for job in (running, ready, later)]
    assert [one.code for one in reasons] == ["table_locked", "table_locked", "scheduled"]
    assert "If it has ended, its outcome cannot be stored yet." in str(reasons[0])

    with holding("LOCK TABLE djbus_activity"):
        assert found("table_locked").facts["verdict"] == "degraded"
        assert djbus.why(ready).code == "waiting_turn"


@pytest.mark.parametrize("first", ["SELECT", "SAVEPOINT inner_block"])
def test_transaction_that_holds_a_job_is_named(worker, first):
    held, free, due = echo.enqueue(), echo.enqueue(), echo.using(delay=1).enqueue()
    testing.advance(2)
    lock = f"SELECT FROM djbus_job WHERE id IN ({held.id}, {due.id}) FOR SHARE"
    with holding(first, lock) as pid:
        assert found("job_locked").facts["jobs"] == 2
        assert [djbus.why(job).facts.get("pid") for job in (held, free, due)] == [pid, None, pid]
        assert f"session {pid}" in str(djbus.why(held))
        with holding(lock):
            assert djbus.why(held).code == "job_locked"
        assert djbus.why(held).facts["pid"] == pid
    with holding(f"SELECT FROM djbus_job WHERE id = {free.id} FOR UPDATE"):
        assert (djbus.why(held).code, djbus.why(free).code) == ("waiting_turn", "job_locked")


def test_read_only_database_is_named(worker):
    job = echo.enqueue()
    query("SET default_transaction_read_only = on")
    try:
        assert (djbus.health().verdict, djbus.why(job).code) == ("stalled", "read_only")
    finally:
        connection.close()


def test_connections_that_are_used_up_are_named(worker):
    role = f"few_{connection.settings_dict['NAME']}"
    query(f"CREATE ROLE {role} CONNECTION LIMIT 0 IN ROLE pg_read_all_data")
    try:
        query(f"SET SESSION AUTHORIZATION {role}")
        assert [one.code for one in djbus.health().reasons] == ["connections_used_up"]
    finally:
        connection.close()
        query(f"DROP ROLE {role}")


@contextmanager
def full_disk():
    """History cannot grow, and the error is that of a full disk."""
    body = "BEGIN RAISE disk_full; END"
    query(
        f"CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS '{body}';"
        "CREATE TRIGGER no_space BEFORE INSERT ON djbus_finishedjob "
        "FOR EACH ROW EXECUTE FUNCTION no_space()"
    )
    try:
        yield
    finally:
        query("DROP FUNCTION no_space CASCADE")


def test_real_runbus_tells_of_skipped_entries_and_of_refusals(
    runbus, ledger, settings, admin_client
):
    good = {"task": "tests.project.tasks.mark", "args": ["x"], "schedule": "0 0 1 6 *"}
    recurring = {
        "good": good,
        "pair": {**good, "args": ["x", 0]},
        "path": {**good, "task": "tests.project.tasks.marc"},
        "cron": {**good, "schedule": "61 * * * *"},
        "secret": {**good, "kwargs": "password=hunter22"},
    }
    deploy = {"fill": {"task": "nowhere.fill"}}
    settings.DJBUS = {"REVISION": "a", "DEPLOY_TASKS": deploy, "RECURRING_TASKS": recurring}
    runbus(DJBUS={**settings.DJBUS, "LEASE": 8})

    waited = bus("deploy", "--wait", "--timeout", "30")
    assert (waited.code, "nowhere" in waited.err) == (4, True)
    wait_for(lambda: all(one.code.endswith("_skipped") for one in djbus.health().reasons))
    skipped = {one.facts["entry"]: str(one) for one in djbus.health().reasons}
    assert set(skipped) == {"fill", "path", "cron", "secret"}
    assert "marc" in skipped["path"]
    assert "hunter" not in skipped["secret"]
    page = admin_client.get(reverse("djbus:recurring")).content.decode()
    refusals = [bus("recurring", *words, "path").err for words in (["run"], ["retire", "-y"])]
    for text in (bus("recurring").err, page, *refusals):
        assert "tasks.marc" in text
        assert "estart runbus" not in text
    assert 'mark("x", 0)' in bus("recurring").out
    assert "There is no recurring task" in bus("recurring", "retire", "-y", "other").err
    assert [one["status"] for one in data("deploy")["items"]] == ["faulty"]
    assert b"Faulty" in admin_client.get(reverse("djbus:deploy")).content

    with full_disk():
        finished = mark.enqueue("finished")
        assert found("disk_full").facts["verdict"] == "stalled"
        waiting = mark.enqueue("waiting")
        assert [djbus.why(job).code for job in (finished, waiting)] == ["disk_full"] * 2
    wait_for(lambda: FinishedJob.objects.count() == 2 and not sessions("djbus refused%"))

    limited = mark.using(concurrency=djbus.Concurrency(1, key="k"))
    with holding(
        "INSERT INTO djbus_lock (name, unfinished) VALUES ('concurrency:k', false)"
    ) as pid:
        job = limited.enqueue("blocked")
        assert found("worker_blocked").facts["pid"] == pid
    wait_for(lambda: not Job.objects.filter(id=job.id).exists())

    with connect() as admin:
        admin.execute(f"ALTER FUNCTION {routines.name('heartbeat')} RENAME TO elsewhere")
        try:
            assert "manage.py migrate" in str(found("not_migrated"))
        finally:
            admin.execute(f"ALTER FUNCTION elsewhere RENAME TO {routines.name('heartbeat')}")
