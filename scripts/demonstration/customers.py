"""The people who keep the shop busy."""

import itertools
import random
from collections.abc import Iterator
from datetime import timedelta

import djbus
from example_project.shop import partners
from example_project.shop.checkout import approve, place_order
from example_project.shop.models import Order, Product
from example_project.shop.tasks.books import send_books, write_annual_report
from example_project.shop.tasks.catalogue import import_catalogue, take_stock
from example_project.shop.tasks.mail import schedule_newsletter, send_letter, send_newsletter
from example_project.shop.tasks.stock import LARGEST_ORDER, check_prices, import_prices
from example_project.shop.tenancy import in_store

CARDS = {
    Order.Card.GOOD: 14,
    Order.Card.FLAKY: 3,
    Order.Card.THROTTLED: 2,
    Order.Card.DECLINED: 1,
}


def visits() -> Iterator[float]:
    """Make one visit at each step, and yield the seconds until the next."""
    undecided = opening_rush()
    for number in itertools.count(1):
        yield random.uniform(0.6, 2.4)
        if len(undecided) > 3:
            decide(undecided.pop(0))
        if (product := Product.objects.order_by("?").first()) is None:
            continue
        with in_store(product.store_id):
            (card,) = random.choices(list(CARDS), list(CARDS.values()))
            undecided.append(order(product, random.randint(1, 3), card))
            if number % 15 == 0:
                send_newsletter.enqueue(f"This week at {product.store}")
            if number % 6 == 0:
                write_annual_report.enqueue(2000 + number // 6 % 26)
                check_prices.enqueue("The importer")
            if number % 40 == 0:
                import_prices.enqueue("The wholesaler")
                take_stock()
        if number % 60 == 0:
            import_coffees()


def decide(placed: Order) -> None:
    """Most customers approve. The others' jobs wait until their timeout."""
    if placed.card != Order.Card.DECLINED and random.random() < 0.85:
        with in_store(placed.store_id):
            approve(placed)


def opening_rush() -> list[Order]:
    """One of everything, so that the first few seconds show it all. Gives the orders."""
    if (scarce := Product.objects.order_by("stock").first()) is None:
        return []
    store = scarce.store
    schedule_newsletter(store)
    with in_store(store.slug):
        orders = [order(scarce, LARGEST_ORDER, card) for card in CARDS]
        send_newsletter.enqueue(f"{store} is open")
        invitation = send_letter.using(priority=-50, labels={"mailing": "opening"})
        guests = (f"guest{number}@example.com" for number in range(90))
        djbus.enqueue_many(djbus.job(invitation, to, f"Come to {store}") for to in guests)
        import_prices.enqueue("The wholesaler")
        check_prices.enqueue("The importer")
        close_the_books()
        take_stock()
    import_coffees()
    return orders


def import_coffees() -> None:
    with in_store("coffee"):
        import_catalogue("the roastery", partners.fetch_catalogue())


def close_the_books() -> None:
    """Leaves a job in each state that orders alone would not reach."""
    djbus.enqueue_many(djbus.job(write_annual_report, year) for year in (2025, 2021, 2020, 2019))
    djbus.pause(send_books.queue_name, reason="The accountant is on holiday", by="demo")
    djbus.enqueue_many(djbus.job(send_books, month, api_token="s3cr3t") for month in (1, 2, 3))
    # No worker group serves this queue.
    tomorrow = write_annual_report.using(queue_name="archive", delay=timedelta(days=1))
    tomorrow.enqueue(2022)
    djbus.cancel(tomorrow.enqueue(2023))
    djbus.discard(tomorrow.enqueue(2024))


def order(product: Product, quantity: int, card: str) -> Order:
    return place_order(product, quantity, f"customer{random.randrange(500)}@example.com", card)
