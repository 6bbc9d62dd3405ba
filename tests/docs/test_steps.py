"""The examples of the page on steps run."""

import re
import sys
import types

import pytest
from django.contrib.auth.models import User
from django.utils.text import slugify

import djbus
from djbus import testing
from djbus.tasks import registry
from tests.docs.pages import DOCS, blocks
from tests.support.jobs import returned

FULFIL, PUBLISH, PAGES, BACKFILL = blocks(DOCS / "steps.md")

SHOP = """
done = []

def charge(order_id):
    done.append("charge")
    return f"payment {order_id}"

def reserve_stock(order_id):
    done.append("reserve")

def refund(payment):
    done.append(f"refund {payment}")

@djbus.task
def render_invoice(order_id):
    return f"invoice {order_id}"

@djbus.task
def render_page(number):
    return number * 2
"""


@pytest.fixture
def page(db, monkeypatch):
    module = types.ModuleType("examples_of_steps")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(FULFIL + SHOP, vars(module))
    yield module
    for task in registry.declared():
        if task.func.__module__ == module.__name__:
            registry.forget(task)


def test_order_is_invoiced_if_it_is_approved_and_refunded_if_not(page):
    approved, ignored = page.fulfil.enqueue(7), page.fulfil.enqueue(8)
    testing.drain()
    seven = types.SimpleNamespace(pk=7)
    exec(PUBLISH, {"djbus": djbus, "order": seven, "request": types.SimpleNamespace(user=seven)})
    testing.drain(scheduled=True)

    assert (returned(approved), returned(ignored)) == ("invoice 7", "refunded")
    assert page.done == ["charge", "reserve"] * 2 + ["refund payment 8"]


def test_call_gives_a_list_for_a_list(page):
    head = "@djbus.task\ndef book():\n    job = djbus.current_job()\n"
    exec(f"{head}    {PAGES}    return pages", vars(page))
    result = page.book.enqueue()
    testing.drain()

    assert returned(result) == list(range(0, 80, 2))


def test_backfill_fills_each_empty_slug(page):
    User.objects.bulk_create([User(username="Green Tea"), User(username="Mug", last_name="kept")])
    vars(page).update(Product=User, slugify=slugify)
    exec(re.sub(r"\bslug\b", "last_name", BACKFILL).replace(".name", ".username"), vars(page))
    page.backfill.enqueue()
    testing.drain()

    assert sorted(User.objects.values_list("last_name", flat=True)) == ["green-tea", "kept"]
