"""Adding a column to a table that is in use."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import call_command
from django.db import connection, connections, migrations
from django.db.migrations.loader import MigrationLoader

from tests.project.tasks import noop
from tests.support.databases import another_database, connect, query
from tests.support.waiting import wait_for

WAITS = "SELECT FROM pg_locks WHERE relation = 'djbus_job'::regclass AND NOT granted"
ADDED = (
    "SELECT 1 FROM information_schema.columns WHERE column_name = 'facts' AND table_name ~ 'job'"
)


@pytest.fixture
def released_schema(empty_database):
    with another_database(empty_database()):
        call_command("migrate", "djbus", "0002", verbosity=0)
        yield


def migrate():
    try:
        call_command("migrate", "djbus", verbosity=0)
    finally:
        connection.close()


def test_open_transaction_holds_up_the_migration_but_nobody_else(released_schema):
    with ThreadPoolExecutor() as pool, connect(autocommit=False) as long, connect() as worker:
        long.execute("SELECT FROM djbus_job")
        migrating = pool.submit(migrate)
        wait_for(lambda: worker.execute(WAITS).rowcount)

        worker.execute("SET statement_timeout = '20s'")
        worker.execute("DELETE FROM djbus_job")

        assert not migrating.done()
        long.commit()
        migrating.result()
    assert len(query(ADDED)) == 3


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("options", [{}, {"delay": 60}, {"unique": True}], ids=str)
def test_enqueue_that_waits_for_a_later_releases_column_succeeds(options):
    task = noop.using(**options)

    # One thread, so that the second call finds the table's old shape in its session's caches.
    with ThreadPoolExecutor(1) as pool, connect() as session:
        try:
            pool.submit(task.enqueue).result()
            session.execute("DELETE FROM djbus_job")
            with session.transaction():
                session.execute("ALTER TABLE djbus_job ADD later integer NOT NULL DEFAULT 7")
                enqueueing = pool.submit(task.enqueue)
                wait_for(lambda: session.execute(WAITS).rowcount)
            job = enqueueing.result()

            assert query("SELECT id, later FROM djbus_job") == [(int(job.id), 7)]
        finally:
            pool.submit(connections.close_all)
            session.execute("ALTER TABLE djbus_job DROP IF EXISTS later")


def test_interrupted_migration_can_be_run_again(released_schema):
    query("ALTER TABLE djbus_job ADD facts jsonb")

    migrate()

    assert len(query(ADDED)) == 3


def test_no_migration_adds_a_column_in_the_way_that_blocks_workers():
    plain = [
        name
        for (app, name), migration in MigrationLoader(None).disk_migrations.items()
        if app == "djbus" and migrations.AddField in map(type, migration.operations)
    ]

    assert plain == []
