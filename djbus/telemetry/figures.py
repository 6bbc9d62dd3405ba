"""All that one scrape reads, from one snapshot."""

from typing import NamedTuple

from djbus.insight.base.reasons import Verdict
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.entries import deploys
from djbus.insight.health import verdict
from djbus.insight.processes import fleet
from djbus.insight.queues import counts
from djbus.insight.statistics import totals
from djbus.telemetry.readings import Reader


class Figures(NamedTuple):
    verdict: Verdict
    census: counts.Census
    totals: dict[str, totals.Totals]
    fleet: fleet.Fleet
    deploy_tasks_owed: int


def _read(snapshot: Snapshot) -> Figures:
    return Figures(
        verdict.assess(snapshot).verdict,
        counts.take(snapshot),
        totals.read(snapshot),
        fleet.read(snapshot),
        sum(one.status not in deploys.DONE for one in deploys.read(snapshot).entries),
    )


# Nothing is kept: behind a load balancer, one process's old figures would follow another's new.
read = Reader("metrics", _read)
