"""djbus's tasks that have a fair key."""

import time

import djbus
from benchmarks.ledger import record

__all__ = ["shared", "unshared", "weighted"]


@djbus.task(fair="{key}")
def shared(number: int, key: int, seconds: float = 0) -> None:
    record(number)
    if seconds:
        time.sleep(seconds)


@djbus.task
def unshared(number: int, key: int) -> None:
    record(number)


@djbus.task(fair=djbus.Fair("{weight}", weight=lambda weight: weight))
def weighted(number: int, weight: int, seconds: float) -> None:
    """It records its start as twice its number, and its end as the number after that."""
    record(2 * number)
    time.sleep(seconds)
    record(2 * number + 1)
