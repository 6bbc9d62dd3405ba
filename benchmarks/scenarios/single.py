"""How fast one caller enqueues when each job is a call and a commit of its own."""

import time
from functools import partial
from statistics import median

from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, times
from benchmarks.trial import Trial

JOBS = 2_000
WARM_UP = 20


def measure(jobs: int, trial: Trial) -> float:
    trial.contender.enqueue_each(range(jobs, jobs + WARM_UP))
    began = time.monotonic()
    trial.contender.enqueue_each(range(jobs))
    rate = jobs / (time.monotonic() - began)
    if (waiting := trial.contender.waiting()) != jobs + WARM_UP:
        raise TrialError(f"{jobs + WARM_UP:,} jobs were enqueued, but the store has {waiting:,}.")
    return rate


def run(plan: Plan) -> Report:
    jobs = plan.size(JOBS)
    results = plan.measure(map(Entry, plan.contenders), partial(measure, jobs))
    rates = {entry.name: median(trials) for entry, trials in results.items()}
    rows = [
        [name, f"{jobs:,}", f"{rate:,.0f}", times(rates.get("djbus"), rate)]
        for name, rate in rates.items()
    ]
    columns = ["contender", "jobs", "jobs/s", "djbus's rate against it"]
    targets = []
    if (ours := rates.get("djbus")) and (theirs := rates.get("pgqueuer")):
        wanted = "no slower than pgqueuer"
        targets.append(Target("single enqueue", wanted, times(ours, theirs), ours >= theirs))
    return Report([Table("Single enqueue, in autocommit", columns, rows)], targets)
