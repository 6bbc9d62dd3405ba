from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import NotSupportedError, OperationalError, connection, migrations, models
from django.db.migrations.loader import MigrationLoader

from djbus import testing
from djbus.store.schema.operations import AddIndexConcurrently
from tests.project.tasks import noop
from tests.support.databases import query
from tests.support.waiting import wait_for
from tests.upkeep.ailments import hold_snapshot

VALID = "SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass('djbus_job_task')"


class Later(migrations.Migration):
    atomic = False
    operations = [AddIndexConcurrently("job", models.Index(name="djbus_job_task", fields=["task"]))]


def run(direction="apply", *, atomic=False):
    try:
        with connection.schema_editor(atomic=atomic) as editor:
            getattr(Later("9999", "djbus"), direction)(
                MigrationLoader(None).project_state(), editor
            )
    finally:
        connection.close()


def test_jobs_flow_while_it_waits_for_an_open_enqueue(admin):
    writer = admin()
    writer.execute("BEGIN; LOCK djbus_job IN ROW EXCLUSIVE MODE")
    query("SET lock_timeout = '5s'")
    with ThreadPoolExecutor() as pool:
        building = pool.submit(run)
        try:
            wait_for(lambda: query("SELECT 1 FROM pg_locks WHERE NOT granted"))
            noop.enqueue()
            assert (testing.drain(), building.done()) == (1, False)
        finally:
            writer.execute("COMMIT")
        while not building.done():
            noop.enqueue()
            assert testing.drain() == 1
        building.result()

    assert query(VALID) == [(True,)]


def test_it_can_be_run_again_after_an_interruption_or_an_unrecorded_success(admin):
    blocker = hold_snapshot(admin())
    query("SET lock_timeout = 50")
    with pytest.raises(OperationalError):
        run()
    assert query(VALID) == [(False,)]
    blocker.execute("ROLLBACK")

    run()
    run()
    assert query(VALID) == [(True,)]

    run("unapply")
    assert query(VALID) == []


def test_atomic_migration_is_refused(fresh):
    with pytest.raises(NotSupportedError, match="atomic = False"):
        run(atomic=True)


def test_no_later_migration_blocks_workers_to_index_a_table_that_was_there():
    blocking = []
    for (app, name), migration in MigrationLoader(None).disk_migrations.items():
        steps = migration.operations if app == "djbus" else []
        made = {one.name_lower for one in steps if isinstance(one, migrations.CreateModel)}
        plain = [one for one in steps if type(one) is migrations.AddIndex]
        blocking += [name for one in plain if one.model_name_lower not in made]

    assert blocking == []
