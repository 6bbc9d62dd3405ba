"""Behind a pooler in transaction mode, no job finds what another left in any server session."""

import random
from contextlib import ExitStack, closing, contextmanager

import pytest
from django.db import DataError, connections, transaction
from django.db.backends.postgresql.base import DatabaseWrapper
from django.db.backends.signals import connection_created
from psycopg import errors

from djbus.db import Call
from djbus.db.session import Session
from djbus.runtime.cleanup import messages
from djbus.runtime.cleanup.kept_connection import KeptConnection
from djbus.store.fleet import task_sessions
from tests.runtime.test_poolers import pooled  # noqa: F401
from tests.support.databases import connect, query
from tests.support.proxy import Link, Proxy
from tests.support.waiting import wait_for

pytestmark = pytest.mark.process

LITTER = """
    SELECT set_config('app.tenant', '{0}', false), pg_try_advisory_lock({0});
    CREATE TEMPORARY TABLE IF NOT EXISTS scratch_{0} (); SET ROLE NONE; SET work_mem = '{0}kB'
"""
# Each number that it gives belongs to the job that left it.
LOOK = """
    SELECT current_setting('app.site'), array_remove(ARRAY(
        SELECT nullif(current_setting('app.tenant', true), '')::int
        UNION SELECT objid::int FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
        UNION SELECT substr(relname, 9)::int FROM pg_class WHERE relnamespace = pg_my_temp_schema()
        UNION SELECT setting::int FROM pg_settings WHERE name = 'work_mem' AND source = 'session'
    ), NULL)
"""
LOCKS = """
    SELECT FROM pg_locks JOIN pg_database ON database = pg_database.oid
    WHERE datname = current_database() AND locktype = 'advisory'
"""


@pytest.fixture
def thread(pooled, monkeypatch):  # noqa: F811
    """Makes the connection of one more worker thread, whose project sets `app.site`."""

    def set_up(connection, **kwargs):
        if connection.alias == "pooled":
            with using(connection), transaction.atomic("pooled"):
                connection.cursor().execute("SET app.site = 'shop'")

    def make(entry=pooled):
        wrapper = DatabaseWrapper(connections["default"].settings_dict | entry, "pooled")
        connections["pooled"] = wrapper
        wrappers.callback(lambda: wrapper.close())
        return KeptConnection(wrapper)

    connection_created.connect(set_up)
    with ExitStack() as wrappers:
        yield make
    del connections["pooled"]


@contextmanager
def using(wrapper):
    connections["pooled"] = wrapper
    yield wrapper.cursor()


def in_autocommit(cursor):
    return cursor.execute(LOOK).fetchone()


def in_atomic_block(cursor):
    with transaction.atomic("pooled"):
        return in_autocommit(cursor)


def in_psycopgs_transaction(cursor):
    with cursor.connection.transaction():
        return in_autocommit(cursor)


def in_a_pipeline(cursor):
    cursor.cursor.executemany(LOOK, [()], returning=True)
    return cursor.fetchone()


def by_copy(cursor):
    with cursor.copy(f"COPY ({LOOK}) TO STDOUT") as copy:
        copy.set_types(["text", "int4[]"])
        [row] = copy.rows()
    return row


WAYS = [in_autocommit, in_atomic_block, in_psycopgs_transaction, in_a_pipeline, by_copy]


def test_jobs_on_a_busy_pool_find_only_their_own_state(thread, pooled):  # noqa: F811
    chance, numbers = random.Random(1), iter(range(1000, 9000))
    jobs = {thread(): next(numbers) for _ in range(3)}
    kept_own = 0
    with connect(pooled) as first, connect(pooled) as second:
        for _ in range(400):
            other = chance.choice([first, second])
            other.execute(chance.choice(["BEGIN", "COMMIT"]), prepare=False)
            kept = chance.choice(list(jobs))
            with using(kept.wrapper) as cursor:
                site, found = chance.choice(WAYS)(cursor)
                assert site == "shop"
                assert found in ([], [jobs[kept]])
                kept_own += len(found)
                cursor.execute(LITTER.format(jobs[kept]))
                if chance.random() < 0.3:
                    kept.release(1)
                    jobs[kept] = next(numbers)
    assert kept_own > 20


def test_lock_in_a_session_that_the_job_has_left_is_released(thread, pooled):  # noqa: F811
    kept = thread()
    with connect(pooled) as other:
        kept.wrapper.cursor().execute("SELECT pg_advisory_lock(1)")
        with other.transaction():
            kept.wrapper.cursor().execute("SELECT pg_advisory_lock(2)")
        assert len(query(LOCKS)) == 2

    kept.release(1)

    wait_for(lambda: not query(LOCKS))


def test_lock_in_a_session_that_another_client_is_using_is_released(thread, pooled):  # noqa: F811
    kept = thread()
    with connect(pooled) as other:
        kept.wrapper.cursor().execute("SELECT pg_advisory_lock(1)")
        other.execute("BEGIN")
        assert other.execute(LOOK).fetchone() == ("shop", [1])

        kept.release(1)
        assert query(LOCKS)
        other.commit()

    wait_for(lambda: not query(LOCKS))


@pytest.mark.parametrize("ending", ["suspended", "failed", "closed"])
def test_lock_of_a_job_whose_connection_is_closed_is_released(thread, ending):
    kept = thread()
    kept.wrapper.cursor().execute("SELECT")
    kept.release(1)
    kept.wrapper.cursor().execute("SELECT pg_advisory_lock(1)")
    assert query(LOCKS)

    if ending == "suspended":
        kept.suspend().close()
    elif ending == "failed":
        kept.mark_for_cancel()
    else:
        kept.wrapper.close()
    kept.release(2)

    wait_for(lambda: not query(LOCKS))


def test_job_keeps_its_state_on_a_quiet_pool_and_runs_any_statement(thread):
    kept = thread()
    with using(kept.wrapper) as cursor:
        with pytest.raises(DataError, match="NUL"):
            cursor.execute("SELECT %s", ["\0"])
        assert in_atomic_block(cursor) == ("shop", [])
        cursor.execute(LITTER.format(1000))
        cursor.execute("VACUUM djbus_idmark")
        cursor.execute("DO 'BEGIN COMMIT; END'")
        assert [way(cursor) for way in WAYS] == [("shop", [1000])] * len(WAYS)
        cursor.execute("RESET ALL")
        assert in_autocommit(cursor) == ("shop", [1000])
        kept.release(1)

    wait_for(lambda: not query(LOCKS))


def test_pooler_that_ignores_flush_still_serves(thread, pooled, monkeypatch):  # noqa: F811
    def pump(link, source, target, inspect, real=Link.pump):
        class WithoutFlush:
            def sendall(self, data):
                target.sendall(data.removesuffix(b"H\0\0\0\4"))

        real(link, source, WithoutFlush(), inspect)

    monkeypatch.setattr(Link, "pump", pump)
    monkeypatch.setattr(messages, "_FLUSH_PATIENCE", 0.1)
    with Proxy(pooled) as proxy:
        kept = thread(proxy.database)
        kept.wrapper.cursor().execute(LITTER.format(1000))
        assert in_autocommit(kept.wrapper.cursor()) == ("shop", [1000])
        kept.release(1)
        assert in_autocommit(kept.wrapper.cursor()) == ("shop", [])


@pytest.mark.parametrize("left", ["ROLE pg_monitor", "default_transaction_read_only = on"])
def test_what_a_job_has_set_fails_djbuss_own_statement_only_once(thread, left):
    thread().wrapper.cursor().execute(f"SET {left}")
    write = "DELETE FROM djbus_idmark WHERE false"

    with closing(Session("test", "", "pooled")) as session:
        with pytest.raises((errors.InsufficientPrivilege, errors.ReadOnlySqlTransaction)):
            session.execute(write)
        assert session.execute(write) == []


def test_a_running_jobs_role_and_isolation_do_not_reach_djbuss_routines(thread):
    left = "SET ROLE pg_monitor; SET default_transaction_isolation = serializable"
    with closing(Session("test", "public", "pooled")) as session:
        thread().wrapper.cursor().execute("SELECT")
        session.run(Call("lock_for_atomic", [0, 60]))
        connections["pooled"].cursor().execute(left)

        statements, arguments = session._message([Call("lock_for_atomic", [0, 60])])
        *_, shown = session.execute(f"{statements}; SHOW transaction_isolation", arguments)

    assert shown == [("read committed",)]


def test_a_worker_prepares_nothing_in_a_poolers_sessions(thread):
    thread().wrapper.cursor().execute("SELECT")
    with closing(Session("worker", "public", "pooled", prepares=True)) as session:
        session.run(Call("peers"))

        assert session.execute("SELECT name FROM pg_prepared_statements") == [[]]


def test_other_clients_never_bear_the_name_by_which_task_sessions_are_ended(
    thread,
    pooled,  # noqa: F811
    monkeypatch,
):
    monkeypatch.setitem(task_sessions.names, "pooled", "djbus-task of a worker")
    thread().wrapper.cursor().execute("SELECT 1")

    with connect(pooled) as other:
        assert "djbus-task" not in other.execute("SHOW application_name").fetchone()[0]
