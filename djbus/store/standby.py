"""Finding the *overflow*: the jobs that have been ready for long enough for a standby worker."""

from collections.abc import Sequence
from typing import NamedTuple

from djbus.conf.patterns import QueuePatterns
from djbus.conf.schema import WorkerGroup
from djbus.db import Call, Link
from djbus.store import claims, fair_keys, positions
from djbus.store.claims import Range

_ALL_KEYS = 2**31 - 1


class Overflow(NamedTuple):
    # For each range that was given, the part that has such jobs. It is empty if there are none.
    ranges: list[Range]
    # The seconds until the next of the other jobs is old enough.
    due_in: float | None


def overflow(link: Link, ranges: Sequence[Range], standby: float) -> Overflow:
    """Each range must lie within one lane."""
    [[(heads, ends, due_in)]] = link.run(Call("overflow", [*claims.columns(ranges), standby]))
    return Overflow(list(map(Range, (one.queue for one in ranges), heads, ends)), due_in)


def has_overflow(link: Link, group: WorkerGroup) -> bool:
    """Whether a worker of this standby group would find a job now."""
    served = QueuePatterns(group.queues)
    lanes = [
        Range(queue, positions.start_of(lane), positions.start_of(lane + 1))
        for queue, head in claims.survey(link, [], [("", None)]).heads
        for lane in [positions.lane_of(head)]
        if served.match(queue)
    ]
    found = overflow(link, lanes, group.standby).ranges
    return any(one.start < one.end and not _is_of_paused_keys(link, one) for one in found)


def _is_of_paused_keys(link: Link, jobs: Range) -> bool:
    return positions.is_fair(positions.lane_of(jobs.start)) and not any(
        fair_keys.survey(link, jobs.queue, jobs.start, "", keys, jobs.end).found
        for keys in (0, _ALL_KEYS)
    )
