from django.db import transaction

from example_project.shop.models import Order, Product
from example_project.shop.tasks.orders import charge_order


@transaction.atomic
def place_order(product: Product, quantity: int, email: str, card: str) -> Order:
    """The order, its event and its job commit together: there is never one without the rest."""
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
    charge_order.enqueue(order.id, order.total)
    return order
