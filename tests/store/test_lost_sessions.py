"""The sessions that the tasks of a lost worker have left open."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from djbus.db.caller import Caller
from djbus.store.fleet import task_sessions
from tests.support.databases import connect, query, sessions
from tests.support.waiting import wait_for

LONG = 600


@pytest.fixture
def look(claimant):
    scheduler = claimant("scheduler:1:x")
    return lambda lease=LONG: task_sessions.end_lost(scheduler.session, Caller().schema(), lease)


@pytest.fixture
def task_session():
    made = []

    def make(process, statement, schema=None):
        made.append(session := connect())
        name = task_sessions.name(schema or Caller().schema(), process)
        session.execute("SELECT set_config('application_name', %s, false)", [name])
        session.execute(statement)
        return session.info.backend_pid

    yield make
    for session in made:
        session.close()


@pytest.mark.parametrize(
    "holding", ["BEGIN; SELECT pg_advisory_xact_lock(7)", "SELECT pg_advisory_lock(7)"]
)
def test_session_of_a_lost_worker_is_ended_once_another_waits_for_it(look, task_session, holding):
    lost = task_session(f"{'long-host' * 9}:2:y", holding)
    look()
    assert lost in sessions()

    with connect() as waiter, ThreadPoolExecutor() as pool:
        waiter.execute("SET lock_timeout = '60s'")
        waiting = pool.submit(waiter.execute, "SELECT pg_advisory_xact_lock(7)")
        wait_for(lambda: look() and waiting.done())

    assert waiting.exception() is None
    wait_for(lambda: lost not in sessions())


def test_in_time_only_the_transactions_of_written_off_workers_are_ended(
    claimant, look, task_session
):
    claimant("living:2:y"), claimant("silent:3:y", lease=0)
    spared = {
        task_session("living:2:y", "BEGIN"),
        task_session("silent:3:y", "BEGIN"),
        task_session("idle:4:y", "SELECT"),
        task_session("stranger:5:y", "BEGIN", schema="of_another_project"),
    }
    lost = task_session("lost:6:y", "BEGIN")

    look(lease=0)

    wait_for(lambda: lost not in sessions())
    assert spared <= sessions()


def test_scheduler_looks_often_only_while_a_silent_worker_has_a_transaction(
    claimant, look, task_session
):
    claimant("host:2:y")
    task_session("host:2:y", "BEGIN")
    seldom = look()

    query("UPDATE djbus_process SET lease = '0' WHERE id = 'host:2:y'")

    assert look() < seldom
