"""Finding and claiming ready jobs."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter
from typing import NamedTuple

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
    labels: str | None
    attempts: int
    max_attempts: int
    crashes: int
    enqueued_at: datetime
    packed_past: str | None
    # Those that its end is likely to free, one to a line.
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
    [[*heads, (_, microseconds)]] = link.run(Call("survey_v1", [*_columns(stretches), *bounds]))
    return Survey(heads, microseconds / 1e6)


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
    return Call(
        "claim_v1", [process, registered, limit, _MOST_BYTES, *_columns(stretches), *limits]
    )


def receive(process: str, rows: Rows) -> ClaimResult | None:
    """The jobs in the order to run them, or None if the process is not registered as alive."""
    if not rows:
        return None
    *jobs, summary = rows
    jobs.sort(key=itemgetter(2))
    tail = (Receipt(process, summary[11], time.monotonic()),)
    make = tuple.__new__
    taken = [make(Claim, row + tail) for row in jobs]
    paused = json.loads(summary[12]) if summary[12] else ()
    news = AdmitResult.of(json.loads(summary[5])) if summary[5] else None
    return ClaimResult(taken, summary[1], summary[2] + 1, paused, summary[0], news)


def outstanding(link: Link, processes: Sequence[str]) -> tuple[list[str], bool]:
    """The queues with a job that is ready or due, and whether the processes hold any."""
    [rows] = link.run(Call("outstanding_v1", [texts(processes)]))
    return [queue for (queue,) in rows if queue is not None], (None,) in rows


def _columns(stretches: Sequence[Range]) -> list[str]:
    queues, starts, ends = zip(*stretches, strict=True) if stretches else ((), (), ())
    return [texts(queues), integers(starts), integers(ends)]
