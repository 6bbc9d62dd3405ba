"""A wholesaler's catalogue, imported as a batch, and a stocktaking as a graph of jobs."""

from collections.abc import Iterable
from decimal import Decimal, InvalidOperation

import djbus
from example_project.shop.models import Product
from example_project.shop.tasks.mail import send_letter
from example_project.shop.tasks.stock import BUYER, LARGEST_ORDER
from example_project.shop.tenancy import BY_STORE, current_store


def import_catalogue(supplier: str, articles: Iterable[tuple[str, str]]) -> djbus.Batch:
    """A job for each article. The buyer hears once, when the last has ended."""
    with djbus.batch(
        f"Catalogue of {supplier}",
        on_success=djbus.job(send_letter, BUYER, f"The catalogue of {supplier} is in"),
        on_failure=djbus.job(report_import, supplier),
    ) as batch:
        djbus.enqueue_many(djbus.job(import_article, *article) for article in articles)
    return batch


@djbus.task(atomic=True, rate_limit=djbus.RateLimit(1, per=1, key="catalogue"))
def import_article(name: str, price: str) -> int:
    """A row with no price dies. Mend it with "Edit and redrive", and the batch succeeds."""
    try:
        fields = {"price": Decimal(price)}
    except InvalidOperation:
        raise djbus.Abort(f"{price!r} is not a price.") from None
    product, _ = Product.objects.update_or_create(
        store_id=current_store(),
        name=name,
        defaults=fields,
        create_defaults={**fields, "stock": LARGEST_ORDER},
    )
    return product.id


@djbus.task(atomic=True)
def report_import(supplier: str) -> None:
    counts = djbus.current_job().batch.counts()
    send_letter.enqueue(BUYER, f"{supplier}: {counts.failed} of {counts.total} articles failed")


def take_stock() -> None:
    """Each shelf is counted, then the counts are added up, then the buyer is told."""
    products = Product.objects.here().values_list("id", flat=True)[:3]
    total = add_up_shelves.using(after=[count_shelf.enqueue(one) for one in products]).enqueue()
    report_stock.using(after=total).enqueue()


@djbus.task(labels={"product": "{product_id}"}, fair=BY_STORE)
def count_shelf(product_id: int) -> Decimal:
    product = Product.objects.here().get(id=product_id)
    return product.stock * product.price


@djbus.task
def add_up_shelves() -> Decimal:
    return sum(djbus.current_job().results(), Decimal(0))


@djbus.task(atomic=True)
def report_stock() -> None:
    [worth] = djbus.current_job().results()
    send_letter.enqueue(BUYER, f"The shelves that were counted are worth {worth}")
