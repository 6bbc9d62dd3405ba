"""The shop's background work. Each task runs in the store that enqueued it: see `tenancy`."""

from importlib import import_module
from importlib.util import find_spec

from example_project.shop.tasks import (
    backfills,
    books,
    catalogue,
    exports,
    mail,
    orders,
    search,
    stock,
)

if find_spec("celery"):
    import_module(f"{__name__}.bestsellers")

__all__ = ["backfills", "books", "catalogue", "exports", "mail", "orders", "search", "stock"]
