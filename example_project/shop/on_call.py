"""Where the shop's alerts go."""

import djbus
from example_project.shop.models import Letter, Store


def tell(alert: djbus.Alert) -> None:
    """A real shop would page someone. This leaves a letter, which the admin lists."""
    if store := Store.objects.first():
        Letter.objects.create(store=store, to="on-call@example.com", subject=str(alert)[:200])
