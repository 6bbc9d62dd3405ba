"""What the passing of time does to jobs, in batches that any number of hosts may run at once."""

import math
from datetime import datetime
from typing import NamedTuple

from djbus.db import Call, Link
from djbus.store.hints import Hints, send

PROMOTE_BATCH = 2000
EXPIRE_BATCH = 2000
PRUNE_BATCH = 5000
ROLL_UP_EVERY = 4.0
# Jobs go first, since an event or a batch is kept for as long as some of its jobs are.
_PRUNERS = {
    "prune_jobs": PRUNE_BATCH,
    "prune_events": 2000,
    "prune_batches": 1000,
    "prune_values": 1000,
}


class Promotion(NamedTuple):
    hints: Hints
    # Seconds until more jobs are due: 0 if the batch was full, infinity if none waits.
    next_in: float


def promote(link: Link, horizon: datetime | None = None) -> Promotion:
    """Make ready one batch of the jobs that are due now, or by `horizon`."""
    [[(lanes, promoted, due_in)]] = link.run(Call("promote", [PROMOTE_BATCH, horizon]))
    hints = Hints()
    for queue, position in lanes or ():
        hints.add(queue, position)
    hints.jobs = promoted
    if promoted == PROMOTE_BATCH:
        return Promotion(hints, 0)
    return Promotion(hints, math.inf if due_in is None else max(due_in, 0))


def expire(link: Link, horizon: datetime | None = None) -> list[int]:
    """End one batch of the waiting jobs whose time to start is up."""
    return _end(link, Call("expire", [EXPIRE_BATCH, horizon]))


def discard_dead(link: Link, keep: float | None) -> list[int]:
    """Discard one batch of the jobs that have been dead for `keep` seconds."""
    if keep is None:
        return []
    return _end(link, Call("discard_dead", [keep, EXPIRE_BATCH]))


def _end(link: Link, call: Call) -> list[int]:
    [[(ids, freed, has_followups)]] = link.run(call)
    hints = Hints()
    hints.free(freed, followups=has_followups)
    send(link, hints)
    return list(ids)


def prune(link: Link, keep: float) -> bool:
    """Delete one batch each of old jobs, events, batches and values. True if there may be more."""
    has_more = False
    for routine, most in _PRUNERS.items():
        [[(seen,)]] = link.run(Call(routine, [keep, most]))
        has_more |= seen >= most
    return has_more


def sweep_steps(link: Link, above: int) -> int:
    """Check the steps of some jobs, from this id on. Gives the next `above`, or 0 if done."""
    [[(cursor,)]] = link.run(Call("sweep_steps", [above]))
    return int(cursor)


def fingerprint_dead(link: Link, above: int) -> int:
    """Fill in the fingerprints that some dead jobs lack. Gives the next `above`, or 0 if done."""
    [[(cursor,)]] = link.run(Call("fingerprint_dead", [above]))
    return int(cursor)


def roll_up(link: Link, read_gauges_every: float) -> bool:
    """Add one batch of tallies to the statistics. True if there may be more."""
    calls = Call("roll_up", [PRUNE_BATCH]), Call("read_gauges", [read_gauges_every])
    [[(tallies,)], _] = link.run(*calls)
    return bool(tallies >= PRUNE_BATCH)


def prune_statistics(link: Link) -> bool:
    """Delete one batch of old statistics and activity. True if there may be more."""
    [[(deleted,)]] = link.run(Call("prune_statistics", [PRUNE_BATCH]))
    return bool(deleted >= PRUNE_BATCH)


def track_vacuum_lag(link: Link) -> None:
    """Record since when each table has been waiting for autovacuum."""
    link.run(Call("track_vacuum_lag"))


def shift_time(link: Link, seconds: float) -> None:
    """For tests: move the stored times back, as if that long had passed."""
    link.run(Call("shift_time", [seconds]))
