"""The shop's background work. Each task runs in the store that enqueued it: see `tenancy`."""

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

__all__ = ["backfills", "books", "catalogue", "exports", "mail", "orders", "search", "stock"]
