import pytest
from django.core.management import call_command

from tests.support.databases import query

pytestmark = pytest.mark.django_db


def test_models_match_the_migrations(capsys):
    call_command("makemigrations", "djbus", check=True, dry_run=True)

    assert "No changes detected" in capsys.readouterr().out


def test_live_table_is_vacuumed_by_dead_rows_not_by_size():
    [(options,)] = query("SELECT reloptions FROM pg_class WHERE oid = 'djbus_job'::regclass")

    assert "autovacuum_vacuum_scale_factor=0" in options


def test_no_foreign_key_points_at_a_djbus_table():
    keys = query("SELECT confrelid::regclass::text FROM pg_constraint WHERE contype = 'f'")

    assert [table for (table,) in keys if table.startswith("djbus_")] == []
