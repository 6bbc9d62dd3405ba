import os
import signal

import psutil
import pytest

from djbus.models import Job
from tests.project.finishing import give
from tests.project.tasks import fail, hold, mark
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import connect, query
from tests.support.jobs import LEASE, dead, failures, returned, row
from tests.support.waiting import stays_true, wait_for


def test_outcomes_outlast_a_lock_on_the_history_of_many_leases(runbus, ledger):
    host = runbus(DJBUS={"LEASE": LEASE}).registered()
    jobs = [hold.enqueue("plain"), hold.using(on_interrupt="dead").enqueue("once")]
    [start, _] = wait_for(lambda: ledger.starts()[1:] and ledger.starts())

    with connect(autocommit=False) as session:
        session.execute("LOCK djbus_finishedjob")
        ledger.release("plain")
        ledger.release("once")
        wait_for(lambda: "has stalled" in host.log)
        # The watchdog gives up a stalled process after 4 s at this lease.
        stays_true(lambda: "is replaced" not in host.log, 4.8)

    assert [returned(job) for job in jobs] == [start.pid] * 2
    assert (len(ledger.starts()), failures()) == (2, [])
    assert returned(mark.enqueue("after")) == "after"


@pytest.fixture
def refuse(transactional_db):
    """Has the server raise an error for the new rows of a table that meet a condition."""

    def add(table, condition, error):
        query(f"""
            CREATE OR REPLACE FUNCTION test_refuse() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN RAISE USING ERRCODE = TG_ARGV[0]; END $$;
            CREATE TRIGGER {error} BEFORE INSERT ON {table}
            FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION test_refuse('{error}')
        """)

    yield add
    query("DROP FUNCTION IF EXISTS test_refuse CASCADE")


def test_outcomes_outlast_a_full_disk_and_their_worker(runbus, ledger, refuse):
    refuse("djbus_finishedjob", "true", "disk_full")
    job = hold.using(on_interrupt="dead").enqueue("once")
    isolated = hold.enqueue("isolated")
    Job.objects.filter(pk=isolated.id).update(crashes=2)
    host = runbus(DJBUS={"LEASE": LEASE})
    wait_for(lambda: len(ledger.starts()) == 2)
    [start], [alone] = ledger.starts("once"), ledger.starts("isolated")

    worker = psutil.Process(start.pid)
    wait_for(lambda: "hold" in " ".join(worker.cmdline()))
    ledger.release("isolated")
    wait_for(lambda: "solo cannot use the database and will reconnect: disk_full" in host.log)
    os.kill(alone.pid, signal.SIGKILL)
    wait_for(lambda: "worker cannot use the database and will reconnect: disk_full" in host.log)
    ledger.release("once")
    wait_for(lambda: "idle" in " ".join(worker.cmdline()))
    os.kill(start.pid, signal.SIGKILL)
    wait_for(lambda: "supervisor cannot use the database and will reconnect: disk_full" in host.log)
    stays_true(lambda: row(job).state == "running", LEASE * 1.5)
    query("DROP FUNCTION test_refuse CASCADE")

    assert (returned(job), returned(isolated)) == (start.pid, alone.pid)
    assert (len(ledger.starts()), failures()) == (2, [])


def test_outcome_that_is_refused_stops_no_other(runbus, ledger, refuse):
    not_ascii = "octet_length(NEW.{0}) > length(NEW.{0})"
    refuse("djbus_finishedjob", not_ascii.format("result"), "untranslatable_character")
    refuse("djbus_failedevent", not_ascii.format("message"), "untranslatable_character")
    neighbours = [give.enqueue(number) for number in range(10)]
    duplicate = give.enqueue({"total": 42, "token": "hunter2"})
    accented, failing = give.enqueue("é😀"), fail.using(backoff=0).enqueue("é", 1)
    nowhere = give.enqueue("nowhere")
    neighbours += [give.enqueue(number) for number in range(10, 20)]
    refuse("djbus_finishedjob", f"NEW.id IN ({duplicate.id}, {nowhere.id})", "unique_violation")
    refuse("djbus_deadjob", f"NEW.id = {nowhere.id}", "unique_violation")
    host = runbus(WORKERS_ONLY)

    assert [returned(job) for job in neighbours] == list(range(20))
    assert (returned(accented), returned(failing)) == ("é😀", "é")
    assert [one.message for one in failures(failing)] == ["\\u00e9 failed"]
    assert dead(duplicate).cause == "unstorable_result"
    assert "unique_violation" in dead(duplicate).message
    [failure] = failures(duplicate)
    assert '"total": 42' in failure.traceback
    assert "hunter2" not in failure.traceback + host.log
    wait_for(lambda: f"Job {nowhere.id} stays running" in host.log)

    query("DROP FUNCTION test_refuse CASCADE")
    assert returned(nowhere) == "nowhere"
    assert len(ledger.starts()) == 25
