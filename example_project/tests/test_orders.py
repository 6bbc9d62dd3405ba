"""The shop's own tests. Run them with `pytest --ds example_project.settings example_project`."""

import pytest

from example_project.shop import partners
from example_project.shop.checkout import place_order
from example_project.shop.models import Letter, Order, Product, Store
from example_project.shop.tasks.mail import send_letter
from example_project.shop.tasks.orders import TIME_TO_APPROVE, fulfil_order
from example_project.shop.tenancy import in_store


@pytest.fixture
def product(db, monkeypatch):
    # The imitated partners are slow, and fail at random.
    monkeypatch.setattr(partners, "index", lambda documents: {})
    for name in ("update_crm", "update_listing"):
        monkeypatch.setattr(partners, name, lambda *args, attempt: None)
    store = Store.objects.create(slug="books", name="Books")
    with in_store(store.slug):
        yield Product.objects.create(store=store, name="Atlas", price=30, stock=100)


def test_order_that_is_not_approved_goes_back_on_the_shelf(bus, product):
    order = place_order(product, 2, "ana@example.com", Order.Card.GOOD)
    assert [job.args for job in bus.enqueued(fulfil_order)] == [[order.id, 60]]

    bus.drain()
    product.refresh_from_db()
    assert product.stock == 98

    bus.advance(TIME_TO_APPROVE)
    bus.drain()

    order.refresh_from_db()
    product.refresh_from_db()
    assert (order.status, product.stock) == (Order.Status.LAPSED, 100)
    assert bus.published("orders.books.lapsed")


@pytest.mark.bus_inline
def test_letter_is_kept_in_its_store(product):
    send_letter.enqueue("ana@example.com", "Welcome")

    assert Letter.objects.get(subject="Welcome").store == product.store


def test_an_orders_page_in_the_admin_lists_its_jobs(admin_client, product):
    order = place_order(product, 1, "ana@example.com", Order.Card.GOOD)

    page = admin_client.get(f"/admin/shop/order/{order.pk}/change/")

    assert "fulfil_order(order_id=" in page.text
