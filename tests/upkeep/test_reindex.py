from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from django.core.management.base import CommandError
from django.db import connections, transaction

import djbus
from djbus import Unique, task, testing
from djbus.db.caller import Caller
from djbus.exceptions import DuplicateJob
from djbus.models import FinishedJob, PublishedEvent, RecurringTask
from djbus.operations import database
from djbus.store import moves
from tests.project.tasks import fail, noop
from tests.runtime.test_poolers import pooled  # noqa: F401
from tests.support.databases import another_database, query
from tests.support.sites import Site
from tests.support.waiting import wait_for
from tests.upkeep.ailments import JOBS, WIDE, bloat, bus, hold_snapshot, interrupt

INVALID = "SELECT indexrelid::regclass::text FROM pg_index WHERE NOT indisvalid"
WAITING = "SELECT 1 FROM pg_stat_progress_create_index WHERE phase = 'waiting for old snapshots'"


# An index whose condition stops a session between its look for a duplicate and its insert.
GATE = """
    CREATE FUNCTION gate(anything text) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
        IF current_setting('application_name') = 'loser' THEN
            PERFORM pg_advisory_xact_lock(1);
        END IF;
        RETURN true;
    END $$;
    CREATE INDEX ON djbus_job (id) WHERE gate(task);
    CREATE INDEX ON djbus_publishedevent (id) WHERE gate(topic);
    CREATE INDEX ON djbus_recurringtask (key) WHERE gate(key)
"""


@task(unique=Unique("only"))
def only_one():
    pass


def done(*words):
    return [(one["index"], one["cause"]) for one in bus("reindex", *words, "--json")["indexes"]]


def test_bloated_index_is_rebuilt_once(admin):
    bloat(admin())

    [rebuilt] = bus("reindex", "--json")["indexes"]

    assert rebuilt["index"] == "djbus_job_ready"
    assert rebuilt["bytes_before"] > 100 * rebuilt["bytes_after"]
    assert bus("reindex") == "No index is bloated.\n"


def test_backlog_in_a_table_that_was_vacuumed_empty_is_not_bloat(admin):
    session = admin()
    bloat(session)
    session.execute(JOBS, [WIDE, 20_000])

    assert done() == []


def test_interrupted_builds_are_cleared(admin):
    interrupt(admin(), admin(), "REINDEX INDEX CONCURRENTLY djbus_job_due")
    interrupt(admin(), admin(), 'CREATE INDEX CONCURRENTLY "My %s" ON djbus_job (task)')

    assert done() == [("djbus_job_due_ccnew", "leftover"), ("My %s", "invalid")]
    assert query(INVALID) == []


def test_named_index_is_rebuilt_and_a_misspelt_one_refused(fresh):
    assert done(" DJBUS_job_labels", "public.djbus_job_labels") == [("djbus_job_labels", "named")]
    with pytest.raises(CommandError, match="djbus_job_ready"):
        bus("reindex", "djbus_job_redy")
    with pytest.raises(CommandError, match=r"no index 'x'\. List them"):
        bus("reindex", "x")


def test_one_host_at_a_time(fresh):
    with database.turn():
        assert bus("reindex", "djbus_job_due", "--json") == {"busy": True, "indexes": []}
    assert done("djbus_job_due")


def test_build_that_is_under_way_is_not_taken_for_a_leftover(admin):
    blocker = hold_snapshot(admin())
    with ThreadPoolExecutor() as pool:
        pool.submit(admin().execute, "REINDEX INDEX CONCURRENTLY djbus_job_due")
        try:
            wait_for(lambda: query(WAITING))
            assert bus("reindex", "--json")["busy"]
            assert "DROP" not in bus("reindex", "--sql")
        finally:
            blocker.execute("ROLLBACK")


def test_duplicates_that_race_during_a_rebuild_of_their_index_do_not_fail(admin, ledger):
    def race(first, second):
        with ThreadPoolExecutor(1) as pool:
            keeper.execute("SELECT pg_advisory_lock(1)")
            pool.submit(query, "SELECT set_config('application_name', 'loser', false)")
            loser = pool.submit(first)
            pool.submit(connections.close_all)
            try:
                wait_for(lambda: query("SELECT 1 FROM pg_locks WHERE NOT granted"))
                winner = second()
            finally:
                keeper.execute("SELECT pg_advisory_unlock(1)")
        return loser.result(), winner

    dead = fail.using(max_attempts=1, unique=Unique("only")).enqueue("dead")
    testing.drain(raise_errors=False)
    (keeper := admin()).execute(GATE)
    for index in ("djbus_job_unique", "djbus_event_once", "djbus_recurringtask_pkey"):
        # Indexes are written in the order in which they were made.
        keeper.execute(f"REINDEX INDEX CONCURRENTLY {index}")
        interrupt(keeper, admin(), f"REINDEX INDEX CONCURRENTLY {index}")
        keeper.execute("RESET lock_timeout")

    loser, winner = race(only_one.enqueue, only_one.enqueue)
    assert loser.id == winner.id
    djbus.cancel(winner)
    copies, winner = race(lambda: moves.copy(Caller(), [int(loser.id)]), only_one.enqueue)
    assert copies == []
    djbus.cancel(winner)
    with pytest.raises(DuplicateJob):
        race(partial(djbus.redrive, dead), only_one.enqueue)
    race(*[partial(djbus.publish, "paid", event_id=7)] * 2)
    assert PublishedEvent.objects.count() == 1
    race(*(partial(djbus.schedule, "a", djbus.job(noop), "@daily", description=n) for n in "12"))
    assert RecurringTask.objects.get().definition["description"] == "1"


def test_role_that_does_not_own_them_gets_sql_for_one_that_does(admin, clerk):
    owner = admin()
    bloat(owner)
    interrupt(admin(), admin(), "REINDEX INDEX CONCURRENTLY djbus_job_due")
    with pytest.raises(CommandError, match=r"Only `postgres` can .*--sql"):
        bus("reindex")

    for statement in bus("reindex", "--sql").splitlines():
        owner.execute(statement)

    assert bus("reindex", "--sql") == "-- No index needs rebuilding.\n"


def test_it_does_not_begin_behind_a_held_snapshot(admin, impatient):
    hold_snapshot(admin())

    with pytest.raises(CommandError, match="A rebuild would wait for it"):
        bus("reindex", "djbus_job_due")
    assert query(INVALID) == []


def test_it_would_wait_for_its_callers_own_transaction(fresh):
    with transaction.atomic(), pytest.raises(CommandError, match="inside a transaction"):
        bus("reindex")


def test_through_a_pooler_it_leaves_no_lock(pooled):  # noqa: F811
    with another_database(pooled):
        assert done("djbus_job_due") == done("djbus_job_due") == [("djbus_job_due", "named")]
    assert done("djbus_job_due")


def test_as_a_recurring_command_it_lets_jobs_flow_and_obeys_its_timeout(admin, ledger, tmp_path):
    bloat(admin())
    blocker = hold_snapshot(admin())
    entry = {"command": "bus reindex", "schedule": "every 1s", "overlap": False}
    options = {"RECURRING_TASKS": {"reindex": entry}, "TIMEOUT": 2, "MAX_ATTEMPTS": 1}
    site = Site(tmp_path / "site", DJBUS=options)
    try:
        site.runbus()
        wait_for(lambda: query(WAITING))
        wait_for(FinishedJob.objects.filter(pk=noop.enqueue().id).exists)
        wait_for(lambda: query("SELECT 1 FROM djbus_deadjob WHERE error_class ~ 'JobTimeout'"))

        blocker.execute("ROLLBACK")

        wait_for(FinishedJob.objects.filter(result__contains="Rebuilt djbus_job_ready").exists)
        assert query(INVALID) == []
    finally:
        site.close()
        connections.close_all()
