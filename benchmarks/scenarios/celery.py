"""The same Celery tasks on Redis and on djbus, with as many processes that each run one."""

from functools import partial

from benchmarks.contenders.base import Entry
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, times
from benchmarks.scenarios.realistic import drain_with_accounts
from benchmarks.timed_drain import Drain, median_rate
from benchmarks.trial import Trial

OURS = "djbus-celery"
JOBS = {"noop": 6_000, "orm": 2_500}
TIMES_CELERY = {"noop": 3, "orm": 1}
PREFETCH = 100


def measure(plan: Plan, trial: Trial) -> Drain:
    return drain_with_accounts(trial, plan.size(JOBS[trial.contender.entry.task]))


def run(plan: Plan) -> Report:
    rows, targets = [], []
    for task, factor in TIMES_CELERY.items():
        for processes in plan.processes:
            own = Entry(OURS, processes, threads=1, task=task)
            peers = [
                Entry("celery", processes, batch_size=PREFETCH, solo=solo, task=task)
                for solo in (False, True)
            ]
            results = plan.measure([own, *peers], partial(measure, plan))
            rates = {entry: median_rate(drains) for entry, drains in results.items()}
            ours = rates.get(own)
            for entry, rate in rates.items():
                jobs = f"{results[entry][0].jobs:,}"
                rows.append([entry.label, str(processes), jobs, f"{rate:,.0f}", times(ours, rate)])
            if ours and (best := max(rates.get(peer, 0) for peer in peers)):
                name, wanted = f"Celery's {task}, {own.sizing}", f"{factor}x its best on Redis"
                targets.append(Target(name, wanted, times(ours, best), ours >= factor * best))
    columns = ["contender", "processes", "jobs", "jobs/s", "djbus's rate against it"]
    return Report([Table("Celery's tasks", columns, rows)], targets)
