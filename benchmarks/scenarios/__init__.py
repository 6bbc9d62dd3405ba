"""The questions that are asked, one to a file."""

from collections.abc import Callable

from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.scenarios import (
    bulk,
    dashboard,
    drain,
    events,
    fairness,
    latency,
    limits,
    priority,
    single,
    snapshot,
    streams,
    workflows,
)

SCENARIOS: dict[str, Callable[[Plan], Report]] = {
    "drain": drain.run,
    "bulk": bulk.run,
    "single": single.run,
    "latency": latency.run,
    "snapshot": snapshot.run,
    "fairness": fairness.run,
    "priority": priority.run,
    "limits": limits.run,
    "events": events.run,
    "workflows": workflows.run,
    "streams": streams.run,
    "dashboard": dashboard.run,
}
