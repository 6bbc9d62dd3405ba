"""Imitations of the services that a shop calls. They are slow and they fail, on no network."""

import asyncio
import os
import random
import time
from decimal import Decimal
from uuid import UUID


class CardDeclined(Exception):
    pass


class ListingRemoved(Exception):
    pass


class TooManyRequests(Exception):
    retry_after = 2


def charge(card: str, amount: Decimal, *, reference: UUID, attempt: int) -> str:
    """Return the payment's id. A repeated `reference` is the same payment, not a second one."""
    time.sleep(random.uniform(0.05, 0.2))
    if card == "declined":
        raise CardDeclined(f"The bank declined {amount}.")
    if card == "flaky" and attempt <= 2:
        raise TimeoutError("The bank did not answer in time.")
    if card == "throttled" and attempt == 1:
        raise TooManyRequests
    return f"pay_{reference.hex[:10]}"


async def book_parcel(reference: UUID) -> str:
    """Return the tracking number."""
    await asyncio.sleep(random.uniform(0.1, 0.5))
    # A worker of this revision shows how the dashboard tells of a bad release.
    if os.environ.get("DJBUS_REVISION") == "bad-canary":
        await asyncio.sleep(2)
        if random.random() < 0.8:
            raise ConnectionError(f"The carrier lost parcel {reference}.")
    return reference.hex[-10:].upper()


async def screen(email: str) -> None:
    await asyncio.sleep(3600)


def update_crm(topic: str, *, attempt: int) -> None:
    time.sleep(random.uniform(0.2, 0.8))
    if attempt <= 2 and random.random() < 0.25:
        raise ConnectionError(f"The CRM dropped {topic}.")


def update_listing(product: int, stock: int, *, attempt: int) -> None:
    time.sleep(random.uniform(0.5, 1.5))
    if product % 4 == 0:
        raise ListingRemoved(f"The marketplace no longer lists product {product}.")
    if attempt <= 3 and random.random() < 0.5:
        raise TimeoutError("The marketplace did not answer in time.")


def index(documents: dict[UUID, str]) -> dict[UUID, Exception]:
    """Return an error for each document that was not stored."""
    time.sleep(random.uniform(0.3, 0.9))
    return {key: TimeoutError("Its shard is busy.") for key in documents if random.random() < 0.05}


def print_invoice(lines: int) -> int:
    """Return the number of pages."""
    time.sleep(random.uniform(1.5, 3.5))
    return 1 + lines // 20


def fetch_statement() -> None:
    time.sleep(6)


def fetch_catalogue() -> list[tuple[str, str]]:
    """Names and prices, as text. One price is not a number."""
    origins = ["Brazil", "Colombia", "Ethiopia", "Guatemala", "Kenya", "Peru", "Rwanda", "Sumatra"]
    sizes = {"250 g": "8.50", "500 g": "15.00", "1 kg": "27.00"}
    articles = [(f"{origin}, {size}", price) for origin in origins for size, price in sizes.items()]
    return [*articles[:4], ("Jamaica, 250 g", "on request"), *articles[4:]]


def fetch_price_list(supplier: str) -> dict[str, Decimal]:
    raise ConnectionError(f"{supplier} is not answering.")
