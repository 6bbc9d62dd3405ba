"""Jobs in chunks. `--parts` chooses among the questions."""

from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.scenarios.chunks import items, pair

PARTS = {"items": items.run, "pair": pair.run}


def run(plan: Plan) -> Report:
    return plan.run_parts(PARTS) if "djbus" in plan.contenders else Report([])
