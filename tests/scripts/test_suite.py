"""The shortcuts that make the tests fast hide nothing from them."""

import os
import secrets
import subprocess
import sys
from contextlib import ExitStack

import pytest
from django.contrib.auth.models import Permission
from django.test import TransactionTestCase

from djbus.db import routines
from scripts.devdb.folders import CLONE
from tests.project.models import Note
from tests.support import template_database, tiers
from tests.support.databases import connect, new_database_name, query


def test_unmarked_test_cannot_start_a_process():
    for start in (lambda: subprocess.run([sys.executable, "-V"]), os.fork):
        with pytest.raises(pytest.fail.Exception, match=r"pytest\.mark\.process"):
            start()


def test_each_entry_of_the_tiers_lists_names_a_test():
    def exists(entry):
        path, _, name = entry.partition("::")
        file = CLONE / "tests" / path
        return file.exists() and (not name or f"def {name}" in file.read_text())

    entries = (*tiers.PROCESS, *tiers.SLOW, *tiers.LONGEST)

    assert [entry for entry in entries if not exists(entry)] == []


@pytest.mark.parametrize(
    "damage", ["SELECT", "DELETE FROM auth_permission", "DROP ROUTINE djbus_claim"]
)
def test_flush_empties_the_tables_and_restores_what_migrate_made(transactional_db, damage):
    permissions = Permission.objects.count()
    Note.objects.create(text="left over")
    query(damage)

    TransactionTestCase()._fixture_teardown()

    assert not Note.objects.exists()
    assert Permission.objects.count() == permissions > 0
    assert query("SELECT to_regproc('djbus_claim') IS NOT NULL") == [(True,)]


def test_edited_routine_gets_another_template(monkeypatch):
    before = template_database.template_name()
    monkeypatch.setattr(routines, "digest", lambda: "00000000")

    assert template_database.template_name() != before


@pytest.mark.slow
def test_template_is_migrated_once_and_stale_ones_are_deleted(transactional_db, monkeypatch):
    prefix = f"test_djbus_{secrets.token_hex(4)}_"
    monkeypatch.setattr(template_database, "PREFIX", prefix)

    def templates():
        return {name for name, _ in query(template_database.TEMPLATES, [prefix])}

    with ExitStack() as stack:
        stack.callback(lambda: [query(f"DROP DATABASE {name}") for name in templates()])
        query(f"CREATE DATABASE {prefix}stale")
        query(f"COMMENT ON DATABASE {prefix}stale IS '1'")

        stack.enter_context(template_database.migrated_database(new_database_name()))
        monkeypatch.setattr(template_database, "migrate", pytest.fail)
        copy = stack.enter_context(template_database.migrated_database(new_database_name()))

        assert templates() == {template_database.template_name()}
        with connect(copy) as session:
            assert session.execute("SELECT count(*) FROM djbus_job").fetchone() == (0,)
