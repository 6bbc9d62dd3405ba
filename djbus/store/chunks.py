"""What a claim did with the items of chunked tasks: see `limits/routines/chunks/`."""

from collections.abc import Callable, Mapping
from typing import Any

from djbus.db import Call, Link
from djbus.limits.waking import AdmitResult
from djbus.store.arrays import texts


def add_held_back(admitted: AdmitResult | None, summary: Mapping[str, Any]) -> AdmitResult:
    """Add the items that a claim left waiting to the jobs that their limits did."""
    admitted = admitted or AdmitResult.of(None)
    admitted.hints.add("", None, summary["due_in"])
    for queue, position in summary["ready"]:
        admitted.hints.add(queue, position)
    return admitted._replace(parked=admitted.parked + summary["held_back"])


def end_filling(link: Link, is_served: Callable[[str], bool]) -> bool:
    """End the wait of the served queues' chunks that are not full. False if there are none."""
    [rows] = link.run(Call("filling_queues", []))
    if not (queues := [queue for (queue,) in rows if is_served(queue)]):
        return False
    [[(items,)]] = link.run(Call("end_filling", [texts(queues)]))
    return bool(items)
