"""Waking the jobs that wait on keys.

The worker that ends a holder wakes the next job in the same transaction. Any other end of a job
leaves a hint for the schedulers, so an operator's transaction never holds a key. A sweep makes
up for whatever is lost.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from djbus.db import Call, Link, Rows
from djbus.store.arrays import texts
from djbus.store.hints import Hints


class AdmitResult(NamedTuple):
    """What came of deciding on some keys, beside any claims."""

    hints: Hints
    # Seconds until a key should be looked at again, as when a rate key has room.
    alarms: Mapping[str, float] = {}
    # The ready jobs that did not fit.
    parked: int = 0
    discarded: Sequence[int] = ()
    # Some jobs may be claimed only for a thread that is idle.
    wants_idle: bool = False

    @classmethod
    def of(cls, told: Mapping[str, Any] | None) -> "AdmitResult":
        if not told:
            return cls(Hints())
        hints = Hints(due_in=0 if told["unfinished"] else math.inf)
        for queue, position in told["ready"]:
            hints.add(queue, position)
        return cls(
            hints, dict(told["alarms"]), told["parked"], told["discarded"], told["wants_idle"]
        )


class Round(NamedTuple):
    news: AdmitResult
    # Seconds until a key should be looked at again.
    next_in: float
    # Where the next sweep goes on, or "" at the end; and whether it has much to delete.
    cursor: str = ""
    hurried: bool = False


def request(keys: Iterable[str]) -> Call:
    """A call that wakes the waiters of these keys, to be run with others and read by `receive`."""
    return Call("admit", ["{}", texts(keys), "{}", "{}", 0, 0, False])


def receive(rows: Rows) -> AdmitResult:
    return AdmitResult.of(rows[0][-1])


def wake(link: Link, keys: Iterable[str] = (), sweep_after: str | None = None) -> Round:
    """These keys and those whose time has come; with `sweep_after`, also the next of all keys."""
    [[(told, next_in, cursor, hurried)]] = link.run(
        Call("wake_waiters", [texts(keys), sweep_after])
    )
    return Round(AdmitResult.of(told), math.inf if next_in is None else next_in, cursor, hurried)


def sweep_all(link: Link) -> Hints:
    """For a caller that must know that nothing more can be woken."""
    hints, cursor = Hints(), ""
    while True:
        found = wake(link, (), cursor)
        hints.merge(found.news.hints)
        if not (cursor := found.cursor) and found.news.hints.due_in > 0:
            return hints
