"""While a table is locked, the verdict and the log blame the lock, and not those who wait."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import djbus
from djbus.db import locked_tables, loop
from djbus.db.session import Session
from djbus.insight.base import table_locks
from djbus.models import Process
from tests.cli.console import bus
from tests.insight import fleet
from tests.support.databases import connect
from tests.support.waiting import wait_for
from tests.tasks.samples import echo

pytestmark = pytest.mark.django_db(transaction=True)


def test_worker_that_waits_for_a_lock_is_not_blamed_and_its_threads_count(monkeypatch):
    monkeypatch.setattr(table_locks, "PATIENCE", 0.001)
    assert "No worker is up." in bus("status").out
    worker = fleet.worker()
    echo.enqueue()
    fleet.claim(worker)
    Process.objects.update(condition="stalled")
    with (
        closing(Session("worker", "")) as session,
        ThreadPoolExecutor() as pool,
        connect(autocommit=False) as other,
    ):
        other.execute("LOCK TABLE djbus_finishedjob IN SHARE MODE")
        pool.submit(
            session.execute, "SELECT FROM djbus_job FOR UPDATE; DELETE FROM djbus_finishedjob"
        )
        wait_for(
            lambda: other.execute(
                "SELECT 1 FROM pg_locks WHERE NOT granted AND "
                "relation = 'djbus_finishedjob'::regclass"
            ).fetchone()
        )
        blamed = {one.facts["pid"] for one in djbus.health().reasons if "open_for" in one.facts}
        assert blamed == {other.info.backend_pid}
        assert "1 of 2 threads are busy." in bus("status").out


def test_log_names_the_lock_and_reports_recovery_only_once_it_is_gone(caplog, monkeypatch):
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_LOOKS_AT_A_LOCK", 0)
    caplog.set_level(logging.INFO, "djbus")

    class Reader(loop.Loop):
        name, steps = "reader", 0

        def step(self):
            self.steps += 1
            if self.steps == 1:
                session.execute("SET LOCAL statement_timeout = 20; TABLE djbus_finishedjob")
            if self.steps == 4:
                locked_tables.log_for("web-2:1")
                other.rollback()
            return 0

        def is_finished(self):
            return self.steps == 5

    with closing(Session("reader", "")) as session, connect(autocommit=False) as other:
        other.execute("LOCK TABLE djbus_finishedjob")
        lock = f"Session {other.info.backend_pid} has locked the table djbus_finishedjob."
        Reader().run()

    timed_out, stalled, recovered = caplog.messages
    assert lock in timed_out
    assert lock in stalled
    assert recovered == "The reader has the database again."
