"""The shop's background work. Each task runs in the store that enqueued it: see `tenancy`."""

from example_project.shop.tasks import books, mail, orders, stock

__all__ = ["books", "mail", "orders", "stock"]
