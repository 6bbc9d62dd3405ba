from django.db import transaction

import djbus
from example_project.shop.models import Order, Product
from example_project.shop.tasks.orders import fulfil_order
from example_project.shop.tasks.search import index_orders


@transaction.atomic
def place_order(product: Product, quantity: int, email: str, card: str) -> Order:
    """The order, its event and its jobs commit together: there is never one without the rest."""
    order = Order.objects.create(
        store=product.store,
        product=product,
        quantity=quantity,
        total=product.price * quantity,
        email=email,
        card=card,
    )
    order.notes.create(text="Placed.")
    order.announce()
    fulfil_order.enqueue(order.id, order.total)
    index_orders.enqueue(order.id)
    return order


@transaction.atomic
def approve(order: Order) -> None:
    """The event wakes the order's job, or is kept for it if it has not got that far."""
    order.notes.create(text="Approved by the customer.")
    djbus.publish(f"approvals.{order.id}", {"id": order.id})
