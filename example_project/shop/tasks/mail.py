"""Letters to customers."""

import logging

import djbus
from example_project.shop.models import Letter, Order, Store
from example_project.shop.tenancy import current_store, in_store

logger = logging.getLogger(__name__)


@djbus.task(queue_name="mail", priority=10, rate_limit=djbus.RateLimit(30, per=10, key="smtp"))
def send_letter(to: str, subject: str) -> None:
    """The mail server takes only so many, so a newsletter goes out little by little."""
    Letter.objects.create(store_id=current_store(), to=to, subject=subject)
    logger.info("Sent %r to %s", subject, to)


@djbus.task(atomic=True)
def send_newsletter(subject: str) -> int:
    """A job for each recent customer, in bulk, and behind the letters that people wait for."""
    customers = set(
        Order.objects.here().order_by("-placed_at").values_list("email", flat=True)[:30]
    )
    letter = send_letter.using(priority=-50, labels={"mailing": "newsletter"})
    return len(djbus.enqueue_many(djbus.job(letter, to, subject) for to in customers))


def schedule_newsletter(store: Store) -> None:
    """A recurring entry for each store. Its jobs keep the store that is current here."""
    with in_store(store.slug):
        job = djbus.job(send_newsletter, f"This week at {store}")
        djbus.schedule(f"newsletter:{store.slug}", job, "0 9 * * FRI", timezone="America/New_York")
