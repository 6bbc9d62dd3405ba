"""The stock, and the suppliers who refill it."""

from decimal import Decimal
from typing import Literal

from django.db.models import F, Sum

import djbus
from example_project.shop import partners
from example_project.shop.models import Product, Store
from example_project.shop.tasks.mail import send_letter

BUYER = "buyer@example.com"
LARGEST_ORDER = 5
DELIVERY_SIZE = 12
DELIVERY_SECONDS = 6


def reorder(product: Product) -> None:
    """Send for more if the next order might not be met. The caller holds the product's lock."""
    if product.stock < LARGEST_ORDER and not product.on_order:
        product.on_order = True
        product.save(update_fields=["on_order"])
        receive_delivery.using(delay=DELIVERY_SECONDS).enqueue(product.id, DELIVERY_SIZE)
        # Nobody subscribes to this, so the Events page shows it as unrouted.
        djbus.publish("stock.low", {"product": product.id, "left": product.stock})


@djbus.task(manual=True)
def take_inventory() -> dict[str, Decimal]:
    """What each store's stock is worth. Whoever reads the result gets Decimals, not strings."""
    return dict(Product.objects.values_list("store").annotate(worth=Sum(F("stock") * F("price"))))


@djbus.task(manual=True, atomic=True)
def change_prices(
    store: Store,
    percent: Decimal,
    direction: Literal["up", "down"] = "down",
    only: list[Product] | None = None,
    dry_run: bool = True,
) -> dict[str, Decimal]:
    """Raise or lower a store's prices. A dry run only says what they would be."""
    factor = 1 + (percent if direction == "up" else -percent) / 100
    products = [one for one in Product.objects.filter(store=store) if not only or one in only]
    for product in products:
        product.price = max(round(product.price * factor, 2), Decimal("0.01"))
    if not dry_run:
        Product.objects.bulk_update(products, ["price"])
    return {product.name: product.price for product in products}


@djbus.task(
    queue_name="partner-marketplace",
    ordered=djbus.Ordered("product:{product_id}"),
    discard_on=partners.ListingRemoved,
)
def publish_stock(product_id: int, stock: int) -> None:
    """Ordered, so that a figure that had to be sent again never overwrites a newer one.

    A product that is no longer listed needs no figure, so its job is discarded.
    """
    partners.update_listing(product_id, stock, attempt=djbus.current_job().attempt)


@djbus.task(atomic=True, labels={"product": "{product_id}"})
def receive_delivery(product_id: int, quantity: int) -> int:
    product = Product.objects.here().select_for_update(no_key=True).get(id=product_id)
    product.stock += quantity
    product.on_order = False
    product.save(update_fields=["stock", "on_order"])
    publish_stock.enqueue(product.id, product.stock)
    return product.stock


@djbus.task(
    queue_name="partner-supplier",
    max_attempts=20,
    backoff=djbus.Backoff(base=20, cap=120),
    unique=djbus.Unique("prices:{supplier}"),
)
def check_prices(supplier: str) -> int:
    """More patient than `import_prices`, so it keeps retrying. Asking again adds no second job."""
    return len(partners.fetch_price_list(supplier))


@djbus.task(atomic=True)
def warn_buyer(supplier: str) -> None:
    """An `on_failure`: it gets the arguments of the job that failed, and can read why."""
    send_letter.enqueue(BUYER, f"No prices from {supplier}. {djbus.current_job().cause}"[:200])


@djbus.task(
    queue_name="partner-supplier",
    max_attempts=3,
    backoff=djbus.Backoff(base=0.5, cap=4),
    on_failure=warn_buyer,
)
def import_prices(supplier: str) -> int:
    """The supplier is always down, so this fails three times and ends as a dead job."""
    prices = partners.fetch_price_list(supplier)
    products = Product.objects.here()
    return sum(products.filter(name=name).update(price=price) for name, price in prices.items())
