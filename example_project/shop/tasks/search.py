"""The search engine that the help desk finds orders with."""

from uuid import UUID

import djbus
from example_project.shop import partners
from example_project.shop.models import Order


@djbus.task(queue_name="partner-search", chunk=djbus.Chunk(10, wait=4))
def index_orders(order_ids: list[UUID]) -> list[Exception | None]:
    """One request for up to ten orders. The middleware's label keeps each store's apart."""
    orders = Order.objects.here().in_bulk(order_ids)
    errors = partners.index({key: f"{order} {order.email}" for key, order in orders.items()})
    return [errors.get(order_id) for order_id in order_ids]
