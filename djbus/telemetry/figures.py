"""All that one scrape reads, from one snapshot."""

from typing import NamedTuple

from djbus.insight import census, deploys, fleet, totals, verdict
from djbus.insight.reasons import Verdict
from djbus.insight.snapshot import Snapshot
from djbus.telemetry.readings import Reader


class Figures(NamedTuple):
    verdict: Verdict
    census: census.Census
    totals: dict[str, totals.Totals]
    fleet: fleet.Fleet
    deploy_tasks_owed: int


def _read(snapshot: Snapshot) -> Figures:
    return Figures(
        verdict.assess(snapshot).verdict,
        census.take(snapshot),
        totals.read(snapshot),
        fleet.read(snapshot),
        sum(one.status not in deploys.DONE for one in deploys.read(snapshot).entries),
    )


# Nothing is kept: behind a load balancer, one process's old figures would follow another's new.
read = Reader("metrics", _read)
