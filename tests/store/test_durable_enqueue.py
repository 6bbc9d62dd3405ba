"""An enqueue in autocommit notifies before its wait for the disk, and still loses nothing."""

import pytest
from django.db import connection

from djbus.models import Job
from djbus.store import hints
from tests.project.tasks import mark
from tests.support.databases import query


@pytest.fixture(autouse=True)
def always_notify(monkeypatch):
    monkeypatch.setattr(hints.throttle, "take_turn", lambda *args, **kwargs: hints.Hints())


def restart(server, **settings):
    connection.close()
    server.stop(mode="immediate")
    server.settings.update(settings)
    server.start()


def test_job_outlives_a_crash_and_leaves_no_message(private_server):
    # Nothing but a commit that waits will then write the log.
    restart(private_server, synchronous_commit="on", wal_writer_delay="10s", wal_level="logical")
    query("SELECT pg_create_logical_replication_slot('reader', 'test_decoding')")
    jobs = []
    for _ in range(2):
        mark.enqueue("earlier")
        jobs.append(int(mark.enqueue("last").id))
        restart(private_server)

    assert Job.objects.filter(id__in=jobs).count() == 2
    changes = query("SELECT data FROM pg_logical_slot_get_changes('reader', NULL, NULL)")
    assert sum("djbus_job: INSERT" in data for (data,) in changes) == Job.objects.count()
    assert [data for (data,) in changes if data.startswith("message")] == []


def test_role_that_may_not_write_a_message_enqueues_as_durably(private_server):
    restart(private_server, synchronous_commit="on", wal_writer_delay="10s")
    with connection.cursor() as cursor:
        cursor.execute("""
            CREATE ROLE modest; GRANT pg_read_all_data, pg_write_all_data TO modest;
            DO $$ BEGIN EXECUTE (
                SELECT 'REVOKE EXECUTE ON FUNCTION '
                    || string_agg(oid::regprocedure::text, ',') || ' FROM PUBLIC'
                FROM pg_proc WHERE proname = 'pg_logical_emit_message'
            ); END $$;
            SET ROLE modest
        """)

    job = mark.enqueue("last")

    restart(private_server)
    assert Job.objects.filter(id=job.id).exists()
