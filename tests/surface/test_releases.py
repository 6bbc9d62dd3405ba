"""This code on what a later release has stored. `tests/upgrade` has the earlier release."""

import json

import pytest

import djbus
from djbus.cli.exits import Exit
from djbus.models import Job, RecurringTask
from djbus.tasks import registry
from tests.cli.console import bus
from tests.cli.views import every_view
from tests.support.databases import query
from tests.surface import stock

WANTED = sorted(stock.RESULTS, key=repr)


@pytest.fixture(autouse=True)
def _subscriber():
    subscriber = djbus.subscribe("stock.#")(stock.receive)
    stock.receive = subscriber
    yield
    stock.receive = subscriber.func
    registry.forget(subscriber)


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
