"""Durable steps, beside DBOS and django-absurd. `--parts` chooses among the questions."""

import sys

from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.scenarios.steps import each, rate, resume, waiting

PARTS = {"rate": rate.run, "resume": resume.run, "waiting": waiting.run, "each": each.run}


def run(plan: Plan) -> Report:
    whole = Report([])
    for name in plan.parts:
        print(f" {name}", file=sys.stderr)
        report = PARTS[name](plan)
        whole.tables.extend(report.tables)
        whole.targets.extend(report.targets)
    return whole
