"""Changes to old rows, which must wait until no old code can write more of them."""

from django.db.models.functions import Lower

import djbus
from example_project.shop.models import Order


@djbus.task(atomic=True)
def lowercase_emails() -> int:
    """A deploy task: see `DEPLOY_TASKS` in the settings. It belongs to no store."""
    return Order.objects.exclude(email=Lower("email")).update(email=Lower("email"))
