"""The examples of the page on chunks run."""

import sys
import types
from types import SimpleNamespace

import pytest

import djbus
from djbus import testing
from djbus.tasks import registry
from tests.docs.pages import DOCS, blocks
from tests.support.jobs import dead, returned, row

INDEX, ENQUEUE, TEXTS, PRICES, RECORD, NOTIFY = blocks(DOCS / "chunks.md")


class Entry(SimpleNamespace):
    pass


@pytest.fixture
def page(db, monkeypatch):
    def send_many(shop, texts):
        module.calls.append((shop, len(texts)))
        return [SimpleNamespace(ok=one["to"], id=one["to"], error="No number") for one in texts]

    module = types.ModuleType("examples_of_chunks")
    module.calls = []
    module.search = SimpleNamespace(put_many=module.calls.append)
    module.gateway = SimpleNamespace(send_many=send_many)
    module.Product = SimpleNamespace(objects=SimpleNamespace(filter=lambda id__in: id__in))
    module.push = SimpleNamespace(send_many=lambda ids, **keys: module.calls.append((ids, keys)))
    module.Entry = Entry
    Entry.objects = SimpleNamespace(bulk_create=lambda rows: module.calls.append(list(rows)))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(INDEX + TEXTS + PRICES + RECORD + NOTIFY, vars(module))
    yield module
    for task in registry.declared():
        if task.func.__module__ == module.__name__:
            registry.forget(task)


def test_full_chunks_run_first_and_then_the_rest(page):
    exec(ENQUEUE, vars(page))
    testing.drain()
    assert page.calls == [[7, *range(99)], list(range(99, 199)), list(range(199, 250))]


def test_each_text_has_its_own_outcome_and_each_shop_its_own_call(page):
    texts = [{"shop": 1, "to": "ada"}, {"shop": 1, "to": ""}, {"shop": 2, "to": "bo"}]
    ada, nobody, bo = map(page.send_texts.enqueue, texts)
    testing.drain(scheduled=True, raise_errors=False)

    assert sorted(page.calls) == [(1, 2), (2, 1)]
    assert (returned(ada), dead(nobody).cause, returned(bo)) == ("ada", "aborted", "bo")


def test_ignored_label_is_kept_and_parts_no_items(page):
    seven, eight = (row(page.refresh_prices.enqueue(number)) for number in (7, 8))

    assert (seven.labels, eight.labels) == ({"product": "7"}, {"product": "8"})
    assert seven.limits["chunk"] == eight.limits["chunk"]


def test_subscriber_gets_its_events_together(page):
    djbus.publish("orders.placed", 1)
    djbus.publish("orders.paid", 2)
    testing.drain(scheduled=True)

    assert page.calls == [
        [Entry(topic="orders.placed", data=1), Entry(topic="orders.paid", data=2)]
    ]


def test_each_item_has_its_own_job_in_the_call(page):
    jobs = [page.notify.enqueue(number) for number in (7, 8)]
    testing.drain()

    assert page.calls == [([7, 8], {"idempotency_keys": [job.id for job in jobs]})]
