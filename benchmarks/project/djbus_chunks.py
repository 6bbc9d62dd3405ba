"""djbus's tasks that insert a row for each item."""

import djbus
from benchmarks import work
from benchmarks.ledger import record
from benchmarks.project.models import Account

__all__ = ["insert_chunk", "insert_one", "insert_other_chunk"]

CHUNK = djbus.Chunk(work.CHUNK, wait=1)


def insert(name: str, numbers: list[int]) -> None:
    """Each row has the name of its task, and as its balance the size of its chunk."""
    for number in numbers:
        record(number)
    Account.objects.bulk_create(Account(number, name, len(numbers)) for number in numbers)


@djbus.task
def insert_one(number: int) -> None:
    record(number)
    Account.objects.create(id=number, name="alone", balance=1)


@djbus.task(chunk=CHUNK)
def insert_chunk(numbers: list[int]) -> None:
    insert("first", numbers)


@djbus.task(chunk=CHUNK)
def insert_other_chunk(numbers: list[int]) -> None:
    insert("second", numbers)
