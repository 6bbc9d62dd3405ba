"""Finding and claiming ready jobs."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import itemgetter
from typing import NamedTuple

from djbus.conf.clock import from_microseconds
from djbus.db import Call, Link, Rows
from djbus.limits.waking import AdmitResult
from djbus.store import chunks
from djbus.store.arrays import integers, texts
from djbus.store.fair_keys import KeyScan, KeyScanResult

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


class EarlierClaims(NamedTuple):
    """What a job brings along from earlier claims."""

    started_at: float | None = None
    redrives: int = 0
    # Seconds since a worker first failed to find its task.
    unknown_for: float | None = None
    # Its failures, as JSON text that `records` can read.
    failures: str | None = None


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
    # The microseconds from its enqueue to this claim. A time would cost more to send and read.
    age: int
    past_json: str | None
    # The keys that its end is likely to free, one to a line. This is None only if its end concerns
    # no other job, because it has no limits, no batch and no dependencies.
    keys: str | None
    batch: int | None
    # How many dependencies it has.
    dependencies: int | None
    fair_key: str | None
    receipt: Receipt
    # For the leader of a chunk: all of its items, oldest first, with the leader's own among them.
    members: "tuple[Claim, ...] | None" = None

    @property
    def attempt(self) -> int:
        return self.attempts + 1

    @property
    def enqueued_at(self) -> datetime:
        return self.receipt.claimed_at - timedelta(microseconds=self.age)

    @property
    def past(self) -> EarlierClaims:
        return EarlierClaims(*json.loads(self.past_json)) if self.past_json else EarlierClaims()


class ClaimResult(NamedTuple):
    claims: list[Claim]
    # How many of the ranges, from the first, have nothing left to claim.
    exhausted_ranges: int
    # Every serial below this one was issued before the claim's scan.
    watermark: int
    # The paused queues. Their ranges count as exhausted, but still hold their jobs.
    paused: Sequence[str] = ()
    # Where the scan of the first range that is not exhausted should resume.
    next_position: int | None = None
    # What else came of applying limits, if any had to be applied.
    admit_result: AdmitResult | None = None
    key_scan: KeyScanResult | None = None


class Survey(NamedTuple):
    # The first ready position of each lane that was found, with its queue.
    heads: list[tuple[str, int]]
    seconds: float


def survey(link: Link, ranges: Sequence[Range], gaps: Sequence[tuple[str, str | None]]) -> Survey:
    """Look in the ranges, and in all queues whose names fall inside the gaps."""
    bounds = [texts([gap[0] for gap in gaps]), texts([gap[1] for gap in gaps])]
    [[(queues, places, seconds)]] = link.run(Call("survey", [*columns(ranges), *bounds]))
    return Survey(list(zip(queues, places, strict=True)), seconds)


def request(
    process: str,
    limit: int,
    ranges: Sequence[Range],
    *,
    registered: bool = True,
    scan: int = 0,
    idle: int | None = None,
    freed: Iterable[str] = (),
    served: Iterable[str] = (),
    keys: KeyScan | None = None,
    standby: float = 0,
) -> Call:
    """A call that claims, to be run with others and read by `receive`.

    It looks at up to `scan` jobs, to get past those that must wait. It wakes the waiters of the
    `freed` keys, and takes them itself if their queue is `served` or that of a range.
    With `keys` it takes from a fair lane too, and `scan` is for the ranges alone.
    With `standby` it takes only jobs that have been ready for that many seconds, and no waiter.
    """
    scan = scan if keys else max(scan, limit)
    limits: list[object] = [scan, limit if idle is None else idle, texts(freed), texts(served)]
    limits += keys.arguments() if keys else ()
    if standby:
        limits += [standby] if keys else [None, None, None, None, 0, None, standby]
    return Call("claim", [process, registered, limit, _MOST_BYTES, *columns(ranges), *limits])


def receive(process: str, rows: Rows) -> ClaimResult | None:
    """The jobs in the order to run them, or None if the process is not registered as alive."""
    if not rows:
        return None
    *jobs, (*_, summary) = rows
    jobs.sort(key=itemgetter(2))
    receipt = Receipt(process, from_microseconds(summary["claimed_at"]), time.monotonic())
    tail = (receipt, None)
    # This skips the argument handling of `Claim(...)`, which would be paid for each job.
    make = tuple.__new__
    claims = [make(Claim, row[:-1] + tail) for row in jobs]
    admitted = AdmitResult.of(summary["admit"]) if summary["admit"] else None
    if formed := summary["chunks"]:
        claims = _in_chunks(claims, formed["chunks"])
        admitted = chunks.add_held_back(admitted, formed)
    return ClaimResult(
        claims=claims,
        exhausted_ranges=summary["exhausted_ranges"],
        watermark=summary["newest_serial"] + 1,
        paused=summary["paused_queues"],
        next_position=summary["next_position"],
        admit_result=admitted,
        key_scan=KeyScanResult(*summary["key_scan"]) if summary["key_scan"] else None,
    )


def _in_chunks(claims: list[Claim], formed: Iterable[tuple[int, list[int]]]) -> list[Claim]:
    """Put each chunk's items in its leader, which keeps its place among the other jobs."""
    by_id = {claim.id: claim for claim in claims}
    for leader, ids in formed:
        members = tuple(by_id[job] if job == leader else by_id.pop(job) for job in sorted(ids))
        by_id[leader] = by_id[leader]._replace(members=members)
    return list(by_id.values())


def outstanding(link: Link, processes: Sequence[str]) -> tuple[list[str], bool]:
    """The queues with a job that is ready or due, and whether other work is in progress."""
    [[(queues, is_busy)]] = link.run(Call("outstanding_work", [texts(processes)]))
    return queues, is_busy


def columns(ranges: Sequence[Range]) -> list[str]:
    queues, starts, ends = zip(*ranges, strict=True) if ranges else ((), (), ())
    return [texts(queues), integers(starts), integers(ends)]
