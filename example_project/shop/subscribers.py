"""What else happens when an order moves on. The tasks that publish know nothing of these."""

from django.core.mail import send_mail

import djbus
from example_project.shop import partners
from example_project.shop.models import Order

BY_ORDER = {"order": "{event.payload[id]}"}


@djbus.subscribe("orders.*.paid", name="shop.thank_customer", atomic=True, labels=BY_ORDER)
def thank_customer(event: djbus.Event) -> None:
    """Atomic, and the mail is a job in the same transaction, so nobody is thanked twice."""
    order = Order.objects.here().get(id=event.payload["id"])
    send_mail(f"{order}: thank you", "We have your payment.", None, [order.email])


@djbus.subscribe(
    "orders.#",
    name="shop.update_crm",
    queue_name="partner-crm",
    ordered=djbus.Ordered("order:{event.payload[id]}"),
    labels=BY_ORDER,
)
def update_crm(event: djbus.Event) -> None:
    """Ordered, so that "paid" never overtakes a "placed" that had to be sent again."""
    partners.update_crm(event.topic, attempt=djbus.current_job().attempt)


@djbus.subscribe(
    "orders.*.declined",
    name="shop.screen_for_fraud",
    queue_name="waits",
    timeout=1,
    max_attempts=2,
    labels=BY_ORDER,
)
async def screen_for_fraud(event: djbus.Event) -> None:
    """The service never answers, so this times out and dies. The other subscribers go on."""
    await partners.screen(event.payload["email"])
