"""Fair share between keys. `--parts` chooses among the questions."""

from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.scenarios.shares import enqueue, keys, newcomer, weights

PARTS = {"newcomer": newcomer.run, "weights": weights.run, "keys": keys.run, "enqueue": enqueue.run}


def run(plan: Plan) -> Report:
    return plan.run_parts(PARTS) if "djbus" in plan.contenders else Report([])
