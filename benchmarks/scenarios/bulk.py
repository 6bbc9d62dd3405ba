"""How fast many jobs are enqueued, the building of their arguments included."""

import time
from functools import partial
from statistics import median

from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, times
from benchmarks.trial import Trial

JOBS = 100_000
# Which size of call suits a queue is not known beforehand, so each is judged by its best.
CALL_SIZES = (1_000, 10_000, 100_000)
WARM_UP = 20
TIMES_PGQUEUER = 2


def measure(jobs: int, trial: Trial) -> tuple[int, dict[int, float]]:
    """The number of jobs, and the rate for each size of call."""
    contender = trial.contender
    jobs = max(20, round(jobs * contender.bulk_share))
    contender.enqueue_many(range(WARM_UP))
    rates = {}
    for size in sorted({min(size, jobs) for size in CALL_SIZES}):
        began = time.monotonic()
        for first in range(0, jobs, size):
            contender.enqueue_many(range(first, min(first + size, jobs)))
        rates[size] = jobs / (time.monotonic() - began)
    if (waiting := contender.waiting()) != (sent := WARM_UP + jobs * len(rates)):
        raise TrialError(f"{sent:,} jobs were enqueued, but the store has {waiting:,}.")
    return jobs, rates


def run(plan: Plan) -> Report:
    results = plan.measure(map(Entry, plan.contenders), partial(measure, plan.size(JOBS)))
    best, cells = {}, {}
    for entry, trials in results.items():
        jobs, sizes = trials[0]
        rate, size = max((median(rates[size] for _, rates in trials), size) for size in sizes)
        best[entry.name] = rate
        cells[entry.name] = [entry.label, f"{jobs:,}", f"{size:,}", f"{rate:,.0f}"]
    ours, theirs = best.get("djbus"), best.get("pgqueuer")
    rows = [[*cells[name], times(ours, rate)] for name, rate in best.items()]
    columns = ["contender", "jobs", "best size of call", "jobs/s", "djbus's rate against it"]
    targets = []
    if ours and theirs:
        met = ours >= TIMES_PGQUEUER * theirs
        wanted = f"{TIMES_PGQUEUER}x pgqueuer"
        targets.append(Target("bulk enqueue", wanted, times(ours, theirs), met))
    return Report([Table("Bulk enqueue", columns, rows)], targets)
