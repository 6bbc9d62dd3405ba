"""Changes to old rows, which must wait until no old code can write more of them."""

from django.db.models.functions import Lower

import djbus
from example_project.shop.models import Order


@djbus.task
def lowercase_emails() -> int:
    """A deploy task: see `DEPLOY_TASKS` in the settings. It belongs to no store."""
    return djbus.current_job().each("emails", Order.objects.exclude(email=Lower("email")), lower)


def lower(orders: list[Order]) -> None:
    Order.objects.filter(id__in=[order.id for order in orders]).update(email=Lower("email"))
