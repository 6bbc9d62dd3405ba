"""The questions that are asked, one to a file."""

from collections.abc import Callable

from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.scenarios import (
    backlog,
    bulk,
    celery,
    chunks,
    cost,
    dashboard,
    distance,
    drain,
    events,
    fairness,
    fleet,
    idle,
    latency,
    limits,
    priority,
    prune,
    realistic,
    shares,
    single,
    snapshot,
    steps,
    streams,
    workflows,
)

SCENARIOS: dict[str, Callable[[Plan], Report]] = {
    "drain": drain.run,
    "bulk": bulk.run,
    "single": single.run,
    "latency": latency.run,
    "realistic": realistic.run,
    "celery": celery.run,
    "distance": distance.run,
    "backlog": backlog.run,
    "idle": idle.run,
    "fleet": fleet.run,
    "snapshot": snapshot.run,
    "cost": cost.run,
    "prune": prune.run,
    "fairness": fairness.run,
    "priority": priority.run,
    "limits": limits.run,
    "events": events.run,
    "workflows": workflows.run,
    "steps": steps.run,
    "shares": shares.run,
    "chunks": chunks.run,
    "streams": streams.run,
    "dashboard": dashboard.run,
}
PARTS = [*steps.PARTS, *shares.PARTS, *chunks.PARTS, *fleet.PARTS, *realistic.PARTS]
