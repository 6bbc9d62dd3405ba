import io
import time

import pytest
from django.core.management import call_command
from django.core.management.base import CommandError

import djbus
from djbus import testing
from djbus.db import listener, routines
from djbus.insight.doctor import findings, installation, server
from djbus.models import Job
from djbus.tasks import registry
from scripts.devdb.ports import free_port
from tests.insight import fleet
from tests.project.tasks import noop
from tests.runtime.test_poolers import pooled  # noqa: F401
from tests.support.databases import another_database
from tests.upkeep.ailments import alarms, bloat, bus, interrupt, notes


@pytest.fixture(autouse=True)
def _only_one_task(monkeypatch):
    """Other tests declare tasks that are faulty on purpose."""
    monkeypatch.setattr(registry, "declared", lambda: [noop])


def test_fresh_install_gives_no_alarm(either_role):
    unseen = {"cannot_see", "not_owner"} if either_role == "clerk" else set()

    answer = bus("doctor", "--strict", "--json")

    unusual = {one["code"] for one in answer["findings"] if one["level"] != "ok"}
    assert (answer["level"], unusual) == ("note", {"nothing_running", *unseen})


def test_faulty_settings_are_named_and_stop_the_rest(fresh, settings):
    settings.DJBUS = {"LEESE": 3}

    assert "LEASE" in alarms()["settings_unreadable"]
    assert notes() == {"skipped"}
    with pytest.raises(CommandError, match="Problems: 1") as raised:
        bus("doctor")
    assert raised.value.returncode == 3


def test_warning_of_a_system_check_fails_only_if_strict(fresh, settings):
    settings.DJBUS = {"RECURRING_TASKS": {"x": {"command": "nonesuch", "schedule": "@daily"}}}

    assert "djbus.W007" in bus("doctor")
    with pytest.raises(CommandError, match="Warnings: 1"):
        bus("doctor", "--strict")


def test_server_that_is_down(fresh):
    with another_database({**fresh, "PORT": free_port()}):
        assert list(alarms()) == ["unreachable"]
        with pytest.raises(CommandError):
            call_command("bus", "doctor", stdout=(out := io.StringIO()))
    assert out.getvalue().count("Not examined") == 1


def test_server_that_is_old_or_read_only(admin, monkeypatch):
    monkeypatch.setattr(server, "OLDEST", 99)
    admin().execute("ALTER DATABASE patient SET default_transaction_read_only = on")

    assert set(alarms()) == {"old_server", "read_only"}


def test_pending_migration(admin, either_role):
    admin().execute("DELETE FROM django_migrations WHERE name = '0002_routines'")

    assert "`0002_routines`. Run `manage.py migrate`" in alarms()["not_migrated"]


def test_empty_database(fresh):
    with another_database({**fresh, "NAME": "postgres"}):
        assert list(alarms()) == ["not_migrated"]


def test_newer_release_has_added_to_the_schema(admin):
    admin().execute(
        """
        INSERT INTO django_migrations (app, name, applied) VALUES ('djbus', '9999_later', now());
        ALTER TABLE djbus_job ADD later int;
        CREATE INDEX ON djbus_job (later)
        """
    )

    assert (alarms(), "newer_schema" in notes()) == ({}, True)


def test_each_kind_of_drift(admin, either_role):
    admin().execute(
        f"""
        DROP TABLE djbus_roster;
        ALTER TABLE djbus_relay DROP moved_at;
        ALTER TABLE djbus_release ALTER revision TYPE varchar(9);
        ALTER TABLE djbus_activity ALTER id DROP IDENTITY;
        ALTER TABLE djbus_tally ADD tenant int NOT NULL;
        DROP INDEX djbus_finished_search, djbus_job_ready;
        CREATE INDEX djbus_job_ready ON djbus_job (queue, position) WHERE state = 'running';
        ALTER TABLE djbus_job DROP CONSTRAINT djbus_job_process_while_running,
            DROP CONSTRAINT djbus_job_position_while_ready,
            ADD CONSTRAINT djbus_job_position_while_ready CHECK (position > 0);
        DROP FUNCTION {routines.name("shift_time")}
        """
    )
    expected = {
        "missing_table": "djbus_roster",
        "missing_column": "djbus_relay.moved_at",
        "changed_column": "is character varying(9) NOT NULL, and should be text NOT NULL",
        "missing_default": "djbus_activity.id",
        "extra_column": "djbus_tally.tenant",
        "missing_index": "djbus_finished_search",
        "changed_index": "djbus_job_ready",
        "missing_constraint": "djbus_job_process_while_running",
        "changed_constraint": "djbus_job_position_while_ready",
        "changed_routine": "djbus_shift_time",
    }

    found = alarms()

    assert set(found) == set(expected)
    assert [code for code, words in expected.items() if words not in found[code]] == []


def test_loss_of_any_index_is_noticed(admin):
    session = admin()
    drops = session.execute(
        """
        SELECT CASE WHEN k.oid IS NULL THEN format('DROP INDEX %s', indexrelid::regclass)
            ELSE format('ALTER TABLE %s DROP CONSTRAINT %I', indrelid::regclass, conname) END
        FROM pg_index LEFT JOIN pg_constraint k ON conindid = indexrelid
        WHERE indrelid::regclass::text ~ '^djbus_'
        """
    ).fetchall()
    session.execute("; ".join(drop for (drop,) in drops))

    with pytest.raises(CommandError, match=f"Problems: {len(drops)}\\."):
        bus("doctor")


def test_edited_routine_is_put_back_as_advised(admin):
    name = routines.name("track_vacuum_lag")
    admin().execute(f"CREATE OR REPLACE FUNCTION {name}() RETURNS void LANGUAGE sql AS 'SELECT 7'")
    assert "manage.py migrate" in alarms()["changed_routine"]

    call_command("migrate", verbosity=0)

    assert alarms() == {}


def test_invalid_and_bloated_indexes(admin, either_role):
    bloat(admin())
    interrupt(admin(), admin(), "REINDEX INDEX CONCURRENTLY djbus_job_due")

    found = alarms()

    assert set(found) == {"invalid_index", "bloated_index"}
    assert "djbus_job_due_ccnew" in found["invalid_index"]
    assert "`djbus_job_ready` takes" in found["bloated_index"]


def test_pooler_is_seen_and_lets_no_notification_through(pooled, monkeypatch):  # noqa: F811
    monkeypatch.setattr(listener, "ECHO_PATIENCE", 0.2)
    with another_database(pooled):
        answer = bus("doctor", "--json")

    assert {"no_notifications", "pooled"} <= {one["code"] for one in answer["findings"]}


def test_connection_budget(admin, either_role, settings):
    settings.DJBUS = {"WORKERS": {"all": {"processes": 2, "threads": 17}}}
    assert "`max_connections` leaves 37" in alarms()["too_few_connections"]

    settings.DJBUS = {"WORKERS": {"all": {"threads": 31}}}
    for _ in range(3):
        admin()
    assert "may open 35" in alarms()["few_connections"]


def test_limit_of_the_database_counts_too(admin, clerk):
    admin().execute("ALTER DATABASE patient CONNECTION LIMIT 7")

    assert "DATABASE patient CONNECTION LIMIT" in alarms()["too_few_connections"]


@pytest.mark.parametrize(("skew", "words"), [(30, "30 s ahead"), (-30, "30 s behind")])
def test_clock_skew(clerk, monkeypatch, skew, words):
    monkeypatch.setattr(time, "time", lambda true=time.time: true() + skew)

    assert words in alarms()["clock_skew"]


def test_queues_that_nobody_serves(either_role, settings):
    settings.DJBUS = {"WORKERS": {"mail": {"queues": ["mail"]}}}
    noop.using(queue_name="mail", delay=3600).enqueue()

    found = alarms()
    assert "1 job waits in `mail`, which no live worker serves. Start" in found["no_worker"]
    assert "noop` goes to `default`" in found["no_group"]

    fleet.worker("mail", "default")
    assert alarms() == {}


def test_jobs_whose_task_is_gone(either_role):
    fleet.worker()
    noop.enqueue()
    Job.objects.filter(pk=noop.using(delay=9e6).enqueue().id).update(task="tests.project.tasks.old")

    assert (
        "1 job waits for a task that is gone: tests.project.tasks.old" in alarms()["unknown_task"]
    )


def test_role_without_rights(admin, clerk):
    admin().execute("REVOKE ALL ON djbus_job FROM clerk")

    found = alarms()

    assert "`djbus_job`" in found["no_privilege"]
    assert "permission denied" in found["not_examined"]


def test_role_that_is_granted_what_the_doctor_says_can_run_jobs(admin, clerk):
    owner = admin()
    for kind in ("TABLES", "SEQUENCES", "ROUTINES"):
        owner.execute(f"REVOKE ALL ON ALL {kind} IN SCHEMA public FROM clerk, PUBLIC")

    for finding in installation.role():
        if finding.level == "problem":
            owner.execute(str(finding.remedy).split("`")[1])

    djbus.enqueue_many([djbus.job(noop)])
    assert (testing.drain(), alarms()) == (1, {})


def test_locked_table_does_not_hang_it(admin, monkeypatch):
    monkeypatch.setattr(findings, "LOCK_PATIENCE", 0.05)
    admin().execute("BEGIN; LOCK djbus_job")

    assert "A table is locked" in alarms()["not_examined"]
