"""Outcomes and times since the first job, by queue. No figure ever falls."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from djbus.insight.base.snapshot import Snapshot

OUTCOMES = ("succeeded", "failed", "dead", "cancelled", "discarded", "expired")
# More pile up only while no scheduler runs.
MOST_UNFOLDED = 50_000

_UNFOLDED = "SELECT count(*) FROM (SELECT FROM djbus_tally ORDER BY id LIMIT %s) capped"
# One statement, so that no tally is seen both before and after it is folded.
_TOTALS = """
    SELECT queue, kind, doubling, jobs, microseconds FROM djbus_total
    UNION ALL SELECT * FROM djbus_pending_totals(%s::integer)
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
    """The name "" stands for all queues after the first 100.

    With too many tallies to read it gives nothing, as a part of them might be less than last time.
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
