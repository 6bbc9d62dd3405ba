"""Waking the jobs that wait on keys.

The worker that ends a holder wakes the next job in the same transaction. Any other end of a job
leaves a hint for the schedulers, so an operator's transaction never holds a key. A sweep over all
keys makes up for hints that are lost.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from djbus.db import Call, Link, Rows
from djbus.store.arrays import integers, texts
from djbus.store.hints import Hints


class AdmitResult(NamedTuple):
    """What the routine `admit` did, apart from choosing jobs for a claim."""

    hints: Hints
    # Seconds until a key should be looked at again, as when a rate key has room.
    alarms: Mapping[str, float] = {}
    # How many ready jobs did not fit, and were blocked.
    parked: int = 0
    discarded: Sequence[int] = ()
    # Some jobs may be claimed only for a thread that is idle.
    wants_idle: bool = False
    # Jobs that wait for a thread must start within this many seconds of the request.
    start_within: float = math.inf

    @classmethod
    def of(cls, summary: Mapping[str, Any] | None) -> "AdmitResult":
        if not summary:
            return cls(Hints())
        hints = Hints(due_in=0 if summary["unfinished"] else math.inf)
        for queue, position in summary["ready"]:
            hints.add(queue, position)
        return cls(
            hints,
            dict(summary["alarms"]),
            summary["parked"],
            summary["discarded"],
            summary["wants_idle"],
            summary["start_within"] or math.inf,
        )


class WakeResult(NamedTuple):
    """The result of one call of `wake`."""

    admit_result: AdmitResult
    # Seconds until a key should be looked at again.
    next_in: float
    # The `sweep_after` for the next step of the sweep, or "" at its end.
    cursor: str = ""
    # The step found many unused keys, so the next should come soon.
    has_backlog: bool = False


def request(keys: Iterable[str]) -> Call:
    """A call that wakes the waiters of these keys, to be run with others and read by `receive`."""
    return Call("admit", ["{}", texts(keys), "{}", "{}", 0, 0, False])


def receive(rows: Rows) -> AdmitResult:
    return AdmitResult.of(rows[0][-1])


def wake(link: Link, keys: Iterable[str] = (), sweep_after: str | None = None) -> WakeResult:
    """Wake the waiters of these keys, and of any key whose time has come.

    With `sweep_after` it is also a step of the sweep, over the keys that sort after that name.
    """
    [[(summary, next_in, cursor, has_backlog)]] = link.run(
        Call("wake_waiters", [texts(keys), sweep_after])
    )
    return WakeResult(
        AdmitResult.of(summary), math.inf if next_in is None else next_in, cursor, has_backlog
    )


def return_starts(link: Link, claims: Iterable[tuple[int, int]]) -> None:
    """Take back the starts of these claims, whose jobs never began. A repeat would take more."""
    ids, numbers = zip(*sorted(claims), strict=True)
    link.run(Call("return_starts", [integers(ids), integers(numbers)]))


def restamp(link: Link, fair_key: str) -> None:
    """Apply a change of this fair key's weight or pause to its jobs that wait on limits."""
    link.run(Call("restamp_waiters", [fair_key]))


def sweep_all(link: Link) -> Hints:
    """Sweep all keys, until no more waiters can be woken."""
    hints, cursor = Hints(), ""
    while True:
        step = wake(link, (), cursor)
        hints.merge(step.admit_result.hints)
        if not (cursor := step.cursor) and step.admit_result.hints.due_in > 0:
            return hints
