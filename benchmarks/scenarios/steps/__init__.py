"""Durable steps, beside DBOS and django-absurd. `--parts` chooses among the questions."""

from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.scenarios.steps import each, rate, resume, waiting

PARTS = {"rate": rate.run, "resume": resume.run, "waiting": waiting.run, "each": each.run}


def run(plan: Plan) -> Report:
    return plan.run_parts(PARTS)
