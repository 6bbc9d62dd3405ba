"""An order's way from payment to parcel."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from uuid import UUID

from asgiref.sync import sync_to_async
from django.core.mail import EmailMessage

import djbus
from example_project.shop import partners
from example_project.shop.models import Order, Product
from example_project.shop.tasks.mail import send_letter
from example_project.shop.tasks.stock import publish_stock, reorder
from example_project.shop.tenancy import BY_STORE

BY_ORDER = {"order": "{order_id}"}
BY_ITS_KEY = {"order": "{order.pk}"}
TIME_TO_APPROVE = timedelta(minutes=2)


@djbus.task(queue_name="payments", priority=50, retry_on=(TimeoutError,), labels=BY_ORDER)
def fulfil_order(order_id: UUID, amount: Decimal) -> str:
    """A job with steps. It holds no thread while it waits, and never repeats a finished step."""
    job = djbus.current_job()
    payment = job.step("charge", charge, order_id, amount)
    job.atomic_step("mark as paid", mark_paid, order_id, payment)
    job.atomic_step("reserve", reserve, order_id)
    if job.receive(f"approvals.{order_id}", timeout=TIME_TO_APPROVE, name="approval") is None:
        job.atomic_step("put back", put_back, order_id)
        return "Not approved"
    job.sleep("cool off", timedelta(seconds=3))
    order = Order.objects.here().get(id=order_id)
    tracking: str = job.call("parcel", djbus.job(ship_order, order))
    job.call("invoice", djbus.job(render_invoice, order))
    return tracking


def charge(order_id: UUID, amount: Decimal) -> str:
    """Retries a timeout with back-off, waits as long as the bank asks, and aborts on a refusal."""
    order = Order.objects.here().get(id=order_id)
    attempt = djbus.current_job().attempt
    order.notes.create(text=f"Asking the bank for {amount}, attempt {attempt}.")
    try:
        return partners.charge(order.card, amount, reference=order_id, attempt=attempt)
    except partners.TooManyRequests as error:
        raise djbus.Retry(error.retry_after) from error
    except partners.CardDeclined as error:
        order.move_to(Order.Status.DECLINED, str(error))
        raise djbus.Abort(str(error)) from error


def mark_paid(order_id: UUID, payment: str) -> None:
    Order.objects.here().get(id=order_id).move_to(Order.Status.PAID, f"Paid, as {payment}.")


def reserve(order_id: UUID) -> None:
    """An atomic step, so the stock goes down exactly once. While there is none, the job snoozes."""
    order = Order.objects.here().get(id=order_id)
    product = Product.objects.select_for_update(no_key=True).get(id=order.product_id)
    if product.stock < order.quantity:
        raise djbus.Snooze(2)
    change_stock(product, -order.quantity)
    order.move_to(Order.Status.PACKED, f"Packed. {product.stock} left in stock.")


def put_back(order_id: UUID) -> None:
    order = Order.objects.here().get(id=order_id)
    product = Product.objects.select_for_update(no_key=True).get(id=order.product_id)
    change_stock(product, order.quantity)
    order.move_to(Order.Status.LAPSED, "Not approved in time, and put back.")


def change_stock(product: Product, by: int) -> None:
    product.stock += by
    product.save(update_fields=["stock"])
    reorder(product)
    publish_stock.enqueue(product.id, product.stock)


@djbus.task(queue_name="waits", timeout=10, labels=BY_ITS_KEY)
async def ship_order(order: Order) -> str:
    """A coroutine, which leaves a delayed job behind. Its order is read afresh as it starts."""
    tracking = await partners.book_parcel(order.pk)
    await sync_to_async(order.move_to)(Order.Status.SHIPPED, f"Shipped, as parcel {tracking}.")
    later = send_letter.using(delay=timedelta(seconds=20), priority=-10)
    await later.aenqueue(order.email, f"{order}: how did we do?")
    return tracking


@dataclass(frozen=True)
class Invoice:
    order: Order
    pages: int


@djbus.task(queue_name="documents", labels=BY_ITS_KEY, fair=BY_STORE, keep=timedelta(days=30))
def render_invoice(order: Order) -> Invoice:
    """Takes seconds, in the worker group for slow work."""
    pages = partners.print_invoice(order.quantity)
    order.notes.create(text="The invoice is ready.")
    invoice = EmailMessage(f"{order}: your invoice", "It is attached.", to=[order.email])
    invoice.attach("invoice.txt", f"{order}: {order.total}")
    invoice.send()
    return Invoice(order, pages)
