import re

import pytest
from django.db import connection

from djbus.models import Job, Process
from tests.project.models import Note
from tests.project.tasks import hold, hold_then_fail, hold_then_write_note, mark
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import connect, query, sessions, terminate
from tests.support.jobs import LEASE, dead, failures, returned, row
from tests.support.waiting import stays_true, wait_for

OPTIONS = {"LEASE": LEASE}


def process_ids():
    return set(Process.objects.values_list("id", flat=True))


def test_server_that_is_down_for_three_leases_costs_no_job_and_no_worker(
    private_server, runbus, ledger
):
    hosts = [runbus(DJBUS=OPTIONS), runbus(DJBUS=OPTIONS)]
    before = {process.id for host in hosts for process in host.registered().processes()}
    lasting = hold.enqueue("lasting")
    wait_for(ledger.starts)

    for mode in ("fast", "immediate"):
        finishing = hold.enqueue(mode)
        [start] = wait_for(lambda mode=mode: ledger.starts(mode))
        connection.close()
        private_server.stop(mode=mode)
        ledger.release(mode)
        stays_true(lambda: all(host.status is None for host in hosts), 3 * LEASE)
        private_server.start()

        assert returned(finishing) == start.pid
        assert returned(mark.using(delay=0.1).enqueue("afterwards")) == "afterwards"
        stays_true(lambda: process_ids() == before, 2 * LEASE)

    ledger.release("lasting")
    assert returned(lasting) == ledger.starts("lasting")[0].pid
    assert len(ledger.starts()) == 5
    assert failures() == []


def test_stopping_while_the_server_is_down_ends_with_the_drain(private_server, runbus, ledger):
    host = runbus(WORKERS_ONLY, DJBUS={**OPTIONS, "DRAIN": 1})
    job = hold.enqueue("unsaved")
    [first] = wait_for(ledger.starts)
    connection.close()
    private_server.stop(mode="fast")
    ledger.release("unsaved")

    host.stop()

    private_server.start()
    runbus(DJBUS=OPTIONS)
    assert returned(job) != first.pid


def test_worker_reconnects_until_a_read_only_server_takes_writes(private_server, runbus, ledger):
    host = runbus("--threads", 2, DJBUS=OPTIONS).registered()
    finishing = hold.enqueue("finishing")
    writing = hold_then_write_note.using(max_attempts=2, backoff=0).enqueue("writing")
    wait_for(lambda: len(ledger.starts()) == 2)
    alter = f'ALTER DATABASE "{connection.settings_dict["NAME"]}"'

    # A session keeps this setting for life, as one that reached a standby keeps its server.
    query(f"{alter} SET default_transaction_read_only = on")
    terminate(sessions())
    ledger.release("finishing")
    ledger.release("writing")
    wait_for(lambda: re.search("The worker .*read-only", host.log), timeout=10)
    stays_true(lambda: Job.objects.filter(state="running").count() == 2, 2 * LEASE)
    query(f"{alter} RESET default_transaction_read_only")

    assert returned(finishing) == ledger.starts("finishing")[0].pid
    returned(writing)
    assert Note.objects.count() == 1
    assert ["read-only" in failure.message for failure in failures()] == [True]
    assert returned(mark.using(delay=0.1).enqueue("afterwards")) == "afterwards"


def test_terminated_idle_sessions_of_runbus_are_replaced(runbus):
    host = runbus().registered()
    returned(mark.enqueue("before"))
    before = process_ids()

    terminate(sessions())

    assert returned(mark.using(delay=0.1).enqueue("after")) == "after"
    wait_for(lambda: sessions("djbus listener"))
    assert process_ids() == before
    assert host.stop() == 0
    assert not Process.objects.exists()


def test_row_lock_on_a_finishing_job_delays_that_job_alone(runbus, ledger):
    runbus(DJBUS=OPTIONS)
    locked, *others = [hold.enqueue(name) for name in ("locked", "a", "b")]
    wait_for(lambda: len(ledger.starts()) == 3)

    with connect(autocommit=False) as session:
        session.execute("SELECT FROM djbus_job WHERE id = %s FOR UPDATE", [locked.id])
        for name in ("locked", "a", "b"):
            ledger.release(name)
        assert all(returned(job) for job in [*others, mark.enqueue("later")])
        stays_true(lambda: row(locked).state == "running", 1.5 * LEASE)

    assert returned(locked)
    assert len(ledger.starts("locked")) == 1
    assert failures() == []


def test_row_lock_on_a_failing_job_delays_that_job_alone(runbus, ledger):
    runbus(WORKERS_ONLY, "--threads", 1)
    locked = hold_then_fail.using(max_attempts=1).enqueue("locked")
    wait_for(ledger.starts)

    with connect(autocommit=False) as session:
        session.execute("SELECT FROM djbus_job WHERE id = %s FOR UPDATE", [locked.id])
        ledger.release("locked")
        assert returned(mark.enqueue("later")) == "later"

    assert dead(locked).cause == "exhausted"
    assert len(failures()) == len(ledger.starts("locked")) == 1


@pytest.mark.parametrize("delay", [None, 0.1], ids=["ready", "scheduled"])
def test_row_lock_on_a_waiting_job_delays_that_job_alone(runbus, ledger, delay):
    locked, other = [mark.using(delay=delay).enqueue(name) for name in ("locked", "other")]

    with connect(autocommit=False) as session:
        session.execute("SELECT FROM djbus_job WHERE id = %s FOR UPDATE", [locked.id])
        runbus()
        assert returned(other) == "other"

    assert returned(locked) == "locked"
    assert ledger.started() == ["other", "locked"]
