"""Which schema a process takes for djbus's, the first time that it looks."""

import pytest
from django.db import connection

from djbus.db import caller
from djbus.exceptions import NotMigrated
from djbus.models import Job
from tests.support.databases import query
from tests.workflows.tasks import give


@pytest.fixture(autouse=True)
def staging(db, monkeypatch):
    monkeypatch.setattr(caller, "_schemas", {})
    query("CREATE SCHEMA staging")
    query("SET LOCAL search_path = staging")


def test_unmigrated_schema_does_not_borrow_the_tables_of_another(monkeypatch):
    monkeypatch.setitem(connection.settings_dict["OPTIONS"], "options", "-c search_path=staging")

    with pytest.raises(NotMigrated):
        give.enqueue(1)


def test_path_that_was_switched_after_connecting_hides_nothing():
    give.enqueue(1)

    query("SET LOCAL search_path = public")
    assert Job.objects.count() == 1
