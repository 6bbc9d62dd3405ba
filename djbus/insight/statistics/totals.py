"""Outcomes and times since the first job, by queue. No figure ever falls."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from djbus.insight.base.snapshot import Snapshot

OUTCOMES = ("succeeded", "failed", "dead", "cancelled", "discarded", "expired")
# More tallies than this pile up only while no scheduler adds them to the totals.
MOST_UNFOLDED = 50_000

_UNFOLDED = "SELECT count(*) FROM (SELECT FROM djbus_tally t ORDER BY t.id LIMIT %s) capped"
# One statement reads both, so a tally that moves into the totals meanwhile is counted once.
_TOTALS = """
    SELECT t.queue, t.kind, t.doubling, t.jobs, t.microseconds FROM djbus_total t
    UNION ALL SELECT queue, kind, doubling, jobs, microseconds
    FROM djbus_pending_totals(%s::integer)
"""


@dataclass
class Times:
    # By n, the attempts that took from 2 ** n microseconds to twice that.
    doublings: Counter[int] = field(default_factory=Counter)
    microseconds: int = 0

    def below(self, doubling: int) -> int:
        return sum(jobs for one, jobs in self.doublings.items() if one < doubling)


@dataclass
class Totals:
    outcomes: Counter[str] = field(default_factory=Counter)
    run: Times = field(default_factory=Times)
    wait: Times = field(default_factory=Times)


def read(snapshot: Snapshot) -> dict[str, Totals]:
    """Read the totals by queue. The name "" stands for all queues after the first 100.

    With too many tallies it returns nothing, since a partial sum could make a counter fall.
    """
    if snapshot.rows(_UNFOLDED, [MOST_UNFOLDED + 1])[0][0] > MOST_UNFOLDED:
        return {}
    found: dict[str, Totals] = defaultdict(Totals)
    for queue, kind, doubling, jobs, microseconds in snapshot.rows(_TOTALS, [MOST_UNFOLDED]):
        if kind in ("run", "wait"):
            times = found[queue].run if kind == "run" else found[queue].wait
            times.doublings[doubling] += jobs
            times.microseconds += int(microseconds)
        else:
            found[queue].outcomes[kind] += jobs
    return dict(sorted(found.items()))
