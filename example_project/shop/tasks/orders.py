"""An order's way from payment to parcel."""

from datetime import timedelta
from decimal import Decimal
from uuid import UUID

from asgiref.sync import sync_to_async
from django.db import transaction

import djbus
from example_project.shop import partners
from example_project.shop.models import Order, Product
from example_project.shop.tasks.mail import send_letter
from example_project.shop.tasks.stock import publish_stock, reorder

BY_ORDER = {"order": "{order_id}"}


@djbus.task(queue_name="payments", priority=50, retry_on=(TimeoutError,), labels=BY_ORDER)
def charge_order(order_id: UUID, amount: Decimal) -> str:
    """Retries a timeout with back-off, waits as long as the bank asks, and aborts on a refusal."""
    order = Order.objects.here().get(id=order_id)
    attempt = djbus.current_job().attempt
    order.notes.create(text=f"Asking the bank for {amount}, attempt {attempt}.")
    try:
        payment = partners.charge(order.card, amount, reference=order_id, attempt=attempt)
    except partners.TooManyRequests as error:
        raise djbus.Retry(error.retry_after) from error
    except partners.CardDeclined as error:
        order.move_to(Order.Status.DECLINED, str(error))
        raise djbus.Abort(str(error)) from error

    with transaction.atomic():
        # After a crash a job runs again, and must not have the order packed twice.
        order.refresh_from_db(from_queryset=Order.objects.select_for_update())
        if order.status in (Order.Status.PLACED, Order.Status.DECLINED):
            order.move_to(Order.Status.PAID, f"Paid, as {payment}.")
            pack_order.enqueue(order_id)
            render_invoice.enqueue(order_id)
    return payment


@djbus.task(atomic=True, labels=BY_ORDER)
def pack_order(order_id: UUID) -> None:
    """Atomic, so the stock goes down exactly once. While there is none, the job snoozes."""
    order = Order.objects.here().get(id=order_id)
    product = Product.objects.select_for_update(no_key=True).get(id=order.product_id)
    if product.stock < order.quantity:
        raise djbus.Snooze(2)
    product.stock -= order.quantity
    product.save(update_fields=["stock"])
    reorder(product)
    publish_stock.enqueue(product.id, product.stock)
    order.move_to(Order.Status.PACKED, f"Packed. {product.stock} left in stock.")
    ship_order.enqueue(order_id)


@djbus.task(queue_name="waits", timeout=10, labels=BY_ORDER)
async def ship_order(order_id: UUID) -> str:
    """A coroutine, which leaves a delayed job behind."""
    order = await Order.objects.here().aget(id=order_id)
    tracking = await partners.book_parcel(order_id)
    await sync_to_async(order.move_to)(Order.Status.SHIPPED, f"Shipped, as parcel {tracking}.")
    later = send_letter.using(delay=timedelta(seconds=20), priority=-10)
    await later.aenqueue(order.email, f"{order}: how did we do?")
    return tracking


@djbus.task(queue_name="documents", labels=BY_ORDER, keep=timedelta(days=30))
def render_invoice(order_id: UUID) -> dict[str, int]:
    """Takes seconds, in the worker group for slow work."""
    order = Order.objects.here().get(id=order_id)
    pages = partners.print_invoice(order.quantity)
    order.notes.create(text="The invoice is ready.")
    send_letter.enqueue(order.email, f"{order}: your invoice")
    return {"pages": pages}
