"""The shop's books."""

import time

import djbus
from example_project.shop import partners
from example_project.shop.models import Order

MONTHS = 12


@djbus.task(
    queue_name="documents",
    priority=-10,
    labels={"year": "{year}"},
    concurrency=djbus.Concurrency(1, key="reports"),
)
def write_annual_report(year: int, seconds_a_month: float = 0.5) -> dict[str, int]:
    """Slow, and says how far it is. One runs at a time, which leaves a thread for invoices."""
    for month in range(MONTHS):
        djbus.current_job().progress(month, MONTHS, f"adding up month {month + 1}")
        time.sleep(seconds_a_month)
    return {"orders": Order.objects.here().count()}


@djbus.task(queue_name="payments")
def reconcile_payments() -> dict[str, int]:
    """Recurring, and slower than its schedule: with `overlap` off, every other tick is skipped."""
    partners.fetch_statement()
    unpaid = (Order.Status.PLACED, Order.Status.DECLINED)
    return {"paid": Order.objects.exclude(status__in=unpaid).count()}


@djbus.task(queue_name="partner-accountant")
def send_books(month: int, *, api_token: str) -> int:
    """The dashboard hides `api_token`, since "token" is in DJBUS["REDACT"]."""
    return Order.objects.here().count() if api_token else 0
