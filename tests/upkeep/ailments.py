"""Ways to make a database unwell, and to ask the doctor."""

import io
import json
import struct
from contextlib import closing, contextmanager

import psycopg
import pytest
from django.core.management import call_command

from djbus.insight.doctor import report
from tests.support.databases import connect

JOBS = """
    INSERT INTO djbus_job (
        state, position, enqueued_at, run_at, claim, attempts, max_attempts, redrives, crashes,
        priority, task, queue, payload
    )
    SELECT 'ready', n, now(), now(), 0, 0, 1, 0, 0, 0, 'tests.project.tasks.noop', %s, '[[],{}]'
    FROM generate_series(1, %s) n
"""
# A long name makes a large index of few jobs.
WIDE = "".join(map(str, range(203)))


def alarms():
    found = [one for some in report.examine().findings.values() for one in some]
    found = [one for one in found if one.level in ("warning", "problem")]
    assert all(one.remedy for one in found)
    return {one.code: f"{one.level}: {one.phrase} {one.remedy}" for one in found}


def notes():
    found = report.examine().findings.values()
    return {one.code for some in found for one in some if one.level == "note"}


def bus(*words):
    out = io.StringIO()
    call_command("bus", *words, stdout=out, stderr=out)
    return json.loads(out.getvalue()) if "--json" in words else out.getvalue()


def litter(session, dead, live=0, queue="default"):
    session.execute(JOBS, [queue, dead + live])
    session.execute("DELETE FROM djbus_job WHERE position > %s", [live])
    session.execute("UPDATE djbus_job SET state = 'running', process = 'p'")
    session.execute("SELECT pg_stat_force_next_flush()")


def bloat(session):
    litter(session, 25_000, queue=WIDE)
    session.execute("VACUUM djbus_job")


def hold_snapshot(session):
    session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    session.execute("SELECT 1")
    return session


def minute_passed(session, minutes_ago):
    """Leaves the row that a scheduler would have written then."""
    session.execute(
        """
        INSERT INTO djbus_series (span, start, kind, bucket, value)
        VALUES (60, date_trunc('minute', now()) - %s * interval '1 min', 'depth', 0, 0)
        """,
        [minutes_ago],
    )


def interrupt(session, blocker, statement):
    """Cancels a concurrent build as it waits for an older snapshot."""
    hold_snapshot(blocker)
    session.execute("SET lock_timeout = 50")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        session.execute(statement)
    blocker.execute("ROLLBACK")


@contextmanager
def standby(entry, slot=None):
    """Streams as a standby does, and gives the feedback of one with a query running."""
    with connect(entry) as session:
        [(xid, lsn)] = session.execute(
            "SELECT pg_current_xact_id()::text::int, pg_current_wal_flush_lsn()::text"
        )
    options = {"replication": "true", "application_name": "replica-1"}
    with closing(connect({**entry, "OPTIONS": options})) as stream:
        using = f"SLOT {slot}" if slot else ""
        stream.pgconn.exec_(f"START_REPLICATION {using} PHYSICAL {lsn}".encode())
        stream.pgconn.put_copy_data(b"h" + struct.pack("!qIIII", 0, xid, 0, 0, 0))
        stream.pgconn.flush()
        yield
