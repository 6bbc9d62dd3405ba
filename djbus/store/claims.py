"""Finding and claiming ready jobs."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter
from typing import NamedTuple

from djbus.conf.clock import from_microseconds
from djbus.db import Call, Link, Rows
from djbus.limits.waking import AdmitResult
from djbus.store.arrays import integers, texts

# A claim stops once its payloads add up to this, which bounds a worker's memory.
_MOST_BYTES = 16 * 2**20


class Range(NamedTuple):
    """The ready jobs of a queue from one position up to, and not including, another."""

    queue: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Receipt:
    """What the jobs of one claim share."""

    process: str
    # The database's time of the claim, and this host's monotonic clock as the reply came.
    claimed_at: datetime
    received: float


class Past(NamedTuple):
    """What a job brings along from earlier claims."""

    started_at: float | None = None
    redrives: int = 0
    unknown_for: float | None = None
    history: str | None = None


class Claim(NamedTuple):
    id: int
    number: int
    position: int
    task: str
    queue: str
    payload: str
    overrides: str | None
    facts: str | None
    labels: str | None
    attempts: int
    max_attempts: int
    crashes: int
    enqueued_at: datetime
    packed_past: str | None
    # The keys that its end is likely to free, one to a line. None only if its end concerns no
    # other job: it has no limits, no batch and no dependencies.
    keys: str | None
    batch: int | None
    # How many jobs it came after.
    dependencies: int | None
    receipt: Receipt

    @property
    def attempt(self) -> int:
        return self.attempts + 1

    @property
    def past(self) -> Past:
        return Past(*json.loads(self.packed_past)) if self.packed_past else Past()


class ClaimResult(NamedTuple):
    claims: list[Claim]
    # How many of the stretches, from the first, have nothing left to claim.
    dry: int
    # Every position below this serial was issued before the claim looked.
    watermark: int
    # Their stretches count as dry, but still hold their jobs.
    paused: Sequence[str] = ()
    # Where the first stretch that is not dry goes on.
    onward: int | None = None
    news: AdmitResult | None = None


class Survey(NamedTuple):
    # The first ready position of each lane that was found, with its queue.
    heads: list[tuple[str, int]]
    seconds: float


def survey(
    link: Link, stretches: Sequence[Range], gaps: Sequence[tuple[str, str | None]]
) -> Survey:
    """Look in the stretches, and in all queues whose names fall inside the gaps."""
    bounds = [texts([gap[0] for gap in gaps]), texts([gap[1] for gap in gaps])]
    [[(queues, places, seconds)]] = link.run(Call("survey", [*_columns(stretches), *bounds]))
    return Survey(list(zip(queues, places, strict=True)), seconds)


def request(
    process: str,
    limit: int,
    stretches: Sequence[Range],
    *,
    registered: bool = True,
    scan: int = 0,
    idle: int | None = None,
    freed: Iterable[str] = (),
    served: Iterable[str] = (),
) -> Call:
    """A call that claims, to be run with others and read by `receive`.

    It looks at up to `scan` jobs, to get past those that must wait. It wakes the waiters of the
    `freed` keys, and takes them itself if their queue is `served` or that of a stretch.
    """
    limits = [max(scan, limit), limit if idle is None else idle, texts(freed), texts(served)]
    return Call("claim", [process, registered, limit, _MOST_BYTES, *_columns(stretches), *limits])


def receive(process: str, rows: Rows) -> ClaimResult | None:
    """The jobs in the order to run them, or None if the process is not registered as alive."""
    if not rows:
        return None
    *jobs, (*_, summary) = rows
    jobs.sort(key=itemgetter(2))
    tail = (Receipt(process, from_microseconds(summary["claimed_at"]), time.monotonic()),)
    make = tuple.__new__
    return ClaimResult(
        claims=[make(Claim, row[:-1] + tail) for row in jobs],
        dry=summary["exhausted_ranges"],
        watermark=summary["newest_serial"] + 1,
        paused=summary["paused_queues"],
        onward=summary["next_position"],
        news=AdmitResult.of(summary["admit"]) if summary["admit"] else None,
    )


def outstanding(link: Link, processes: Sequence[str]) -> tuple[list[str], bool]:
    """The queues with a job that is ready or due, and whether the processes hold any."""
    [[(queues, is_busy)]] = link.run(Call("outstanding_work", [texts(processes)]))
    return queues, is_busy


def _columns(stretches: Sequence[Range]) -> list[str]:
    queues, starts, ends = zip(*stretches, strict=True) if stretches else ((), (), ())
    return [texts(queues), integers(starts), integers(ends)]
