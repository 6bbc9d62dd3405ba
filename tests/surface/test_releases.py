"""This code beside other releases: on what they stored, and on the schema of a later one."""

import json
import os
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db.migrations.loader import MigrationLoader

import djbus
from djbus.cli.exits import Exit
from djbus.models import Job, RecurringTask
from djbus.tasks import registry
from tests.cli.console import bus
from tests.cli.views import every_view
from tests.docs.pages import ROOT
from tests.support.databases import another_database, query
from tests.surface import stock

# A file for each release that added a migration, named after its last one.
STORED = Path(__file__).with_name("stored")
WANTED = sorted(stock.RESULTS, key=repr)


@pytest.fixture(autouse=True)
def _subscriber():
    subscriber = djbus.subscribe("stock.#")(stock.receive)
    stock.receive = subscriber
    yield
    stock.receive = subscriber.func
    registry.forget(subscriber)


def test_what_this_release_stores_is_kept_for_later_ones(empty_database):
    [(_, newest)] = MigrationLoader(None).graph.leaf_nodes("djbus")
    file = STORED / f"{newest}.json"
    if os.environ.get("REWRITE_SURFACE") == "1" and not file.exists():
        with another_database(empty_database()):
            call_command("migrate", "djbus", verbosity=0)
            stock.store()
            text = json.dumps(stock.dump(), indent=1, ensure_ascii=False)
        # A traceback names its files.
        file.write_text(text.replace(f"{ROOT}/", "") + "\n", "utf-8")

    assert file.exists(), "Make it with: REWRITE_SURFACE=1 ./scripts/test tests/surface"


@pytest.mark.parametrize("file", sorted(STORED.glob("*.json")), ids=lambda file: file.stem)
def test_what_a_release_stored_is_migrated_and_runs(file, empty_database):
    with another_database(empty_database()):
        call_command("migrate", "djbus", file.stem, verbosity=0)
        stock.load(json.loads(file.read_text("utf-8")))

        call_command("migrate", "djbus", verbosity=0)

        assert stock.finish() == WANTED


@pytest.mark.django_db
def test_columns_that_a_later_release_adds_disturb_nothing():
    for table in stock.tables():
        query(f"ALTER TABLE {table} ADD later_addition text")

    stock.store()

    assert stock.finish() == WANTED
    assert {bus(*words).code for words in every_view()} <= {0, Exit.UNHEALTHY}


@pytest.mark.django_db
def test_parts_of_options_that_a_later_release_adds_are_passed_over():
    def extended(stored):
        inner = {key: extended(part) for key, part in stored.items() if key in with_parts}
        return {**stored, **inner, "later_addition": []}

    with_parts = ("backoff", "unique", "concurrency", "rate_limit", "ordered", "call")
    stock.store()
    changed = Job.objects.filter(overrides__regex="|".join(with_parts))
    for job in changed:
        changed.filter(pk=job.pk).update(overrides=json.dumps(extended(json.loads(job.overrides))))
    RecurringTask.objects.update(definition=extended(RecurringTask.objects.get().definition))

    assert changed.count() == 2
    assert stock.finish() == WANTED
