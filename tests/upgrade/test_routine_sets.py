"""Releases that differ in one routine, on one database."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from io import BytesIO, TextIOWrapper

import pytest
from django.core.management import call_command
from django.db import connection, connections, transaction
from django.db.migrations.loader import MigrationLoader

from djbus.db import routines
from djbus.exceptions import BusError
from djbus.models import Job
from djbus.runtime.process import spawn
from djbus.store.schema import routine_sets
from djbus.store.schema.operations import RoutinesMigration
from tests.dashboard import rows
from tests.support.databases import another_database, connect, query
from tests.support.waiting import wait_for
from tests.upgrade.releases import ROOT

ENQUEUE = "from tests.project.tasks import noop; noop.enqueue()"
WAITING = """
    SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'
"""
SETS = r"""
    SELECT substring(name FROM '[^_]+$'), count(*) FROM (
        SELECT proname FROM pg_proc UNION ALL SELECT relname FROM pg_class WHERE relkind = 'c'
    ) objects (name) WHERE name LIKE 'djbus\_%' GROUP BY 1
"""


def installed():
    """The sets in the default database, each of which must be whole."""
    found = dict(query(SETS))
    assert set(found.values()) <= {len(list(ROOT.glob("djbus/**/*.sql")))}
    return set(found)


def install_as(digest, monkeypatch):
    """Installs this code's routines as if a release with that digest had."""
    with monkeypatch.context() as patch:
        patch.setattr(routines, "digest", lambda: digest)
        patch.setattr(routines, "name", routines.name.__wrapped__)
        patch.setattr(routines, "bind", routines.bind.__wrapped__)
        routine_sets.install(connection)


def test_edit_of_one_file_is_installed_beside_the_previous_release(site, empty_database, tmp_path):
    database = empty_database()

    def release(name):
        package = tmp_path / name / "djbus"
        shutil.copytree(ROOT / "djbus", package, ignore=shutil.ignore_patterns("locale"))
        claim = package / "store/routines/claim/claim.sql"
        claim.write_text(
            claim.read_text().replace("\nBEGIN\n", f"\nBEGIN\n    PERFORM '{name}';\n")
        )
        return site(DATABASES={"default": database}, env={"PYTHONPATH": f"{package.parent}:{ROOT}"})

    def state():
        with connect(database) as session:
            return dict(session.execute(SETS).fetchall()).keys()

    first, second, third = site(DATABASES={"default": database}), release("two"), release("three")
    first.manage("migrate")
    assert second.manage("migrate", "--check", check=False).status == 1
    assert "Run `manage.py migrate`" in second.shell(ENQUEUE, check=False).log

    second.manage("migrate")
    assert len(state()) == 2
    for one in (first, second):
        one.shell(
            f"{ENQUEUE}; import django.core.management as m; m.call_command('migrate', '--check')"
        )

    third.manage("migrate")
    assert len(state()) == 2
    assert routines.digest() not in state()
    second.shell(ENQUEUE)
    assert first.manage("migrate", "--check", check=False).status == 1

    first.manage("migrate")
    first.shell(ENQUEUE)


@pytest.mark.django_db
def test_set_that_a_live_process_calls_outlasts_later_ones(monkeypatch):
    """As after going back from a bad release, and then forward to its mended successor."""
    rows.process()
    query("UPDATE djbus_process SET routines = %s", [routines.digest()])
    for digest in ("000000b2", "000000c3"):
        install_as(digest, monkeypatch)
    assert installed() == {routines.digest(), "000000b2", "000000c3"}

    query("UPDATE djbus_process SET beat_at = beat_at - interval '1 day'")
    install_as("000000d4", monkeypatch)

    assert installed() == {"000000c3", "000000d4"}


def test_two_hosts_can_install_the_set_at_once(empty_database):
    def install():
        with closing(connections["default"]):
            routine_sets.install(connections["default"])

    with another_database(empty_database()), ThreadPoolExecutor() as pool:
        call_command("migrate", "djbus", "0006", verbosity=0)
        with transaction.atomic(), connect() as watcher:
            routine_sets.install(connection)
            second = pool.submit(install)
            wait_for(lambda: watcher.execute(WAITING).rowcount)

        second.result()
        assert installed() == {routines.digest()}


def test_process_keeps_its_set_when_an_upgrade_replaces_its_files(site, tmp_path):
    package = shutil.copytree(ROOT / "djbus", tmp_path / "installed/djbus")
    upgrade = f"open({str(package / 'store/routines/claim/claim.sql')!r}, 'a', 1).write('--\\n')"

    site(env={"PYTHONPATH": f"{package.parent}:{ROOT}"}).shell(f"{upgrade}; {ENQUEUE}")

    assert Job.objects.count() == 1


def test_child_of_another_releases_supervisor_says_to_restart(monkeypatch):
    monkeypatch.setenv(spawn._VARIABLE, "1")
    monkeypatch.setattr("sys.stdin", TextIOWrapper(BytesIO(b"cdjbus.runtime.launch\nOrders\n.")))

    with pytest.raises(BusError, match="Restart runbus"):
        spawn.ChildConfig.received()


def test_runbus_says_which_set_it_calls(runbus):
    host = runbus().registered()

    assert {process.routines for process in host.processes()} == {routines.digest()}


def test_reversing_every_migration_leaves_nothing(empty_database, monkeypatch):
    with another_database(empty_database()):
        call_command("migrate", "djbus", verbosity=0)
        install_as("000000b2", monkeypatch)

        call_command("migrate", "djbus", "zero", verbosity=0)

        assert installed() == set()
        assert query("SELECT name FROM django_migrations WHERE app = 'djbus'") == []
        assert query("SELECT relname FROM pg_class WHERE relname ~ '^djbus'") == []


def test_last_migration_alone_installs_the_routines():
    loader = MigrationLoader(None)
    installers = [
        key for key, one in loader.disk_migrations.items() if isinstance(one, RoutinesMigration)
    ]

    assert installers == loader.graph.leaf_nodes("djbus"), "See docs/development.md."


def test_no_two_routines_share_a_name():
    assert len(routines.definitions("public")) == len(list(ROOT.glob("djbus/**/*.sql")))
