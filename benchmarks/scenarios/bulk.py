"""How fast many jobs with a text argument are enqueued, the building of that included."""

import time
from functools import partial
from statistics import median

from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Ratio, Report, Table, Target
from benchmarks.trial import Trial

JOBS = 100_000
CALL_SIZES = (100, 1_000, 10_000, 100_000)
WARM_UP = 20
TIMES_PGQUEUER = 2


def _texts(first: int, end: int) -> list[str]:
    return [f"customer{number}@example.com" for number in range(first, end)]


def measure(jobs: int, trial: Trial) -> tuple[int, dict[int, float]]:
    """The number of jobs, and the rate for each size of call."""
    contender = trial.contender
    jobs = max(20, round(jobs * contender.bulk_share))
    contender.enqueue_many(_texts(0, WARM_UP))
    rates = {}
    for size in CALL_SIZES:
        trial.settle()
        began = time.monotonic()
        for first in range(0, jobs, size):
            contender.enqueue_many(_texts(first, min(first + size, jobs)))
        rates[size] = jobs / (time.monotonic() - began)
    if (waiting := contender.waiting()) != (sent := WARM_UP + jobs * len(rates)):
        raise TrialError(f"{sent:,} jobs were enqueued, but the store has {waiting:,}.")
    return jobs, rates


def run(plan: Plan) -> Report:
    results = plan.measure(map(Entry, plan.contenders), partial(measure, plan.size(JOBS)))
    rates = {
        entry.name: {size: [rates[size] for _, rates in trials] for size in CALL_SIZES}
        for entry, trials in results.items()
    }
    rows = [
        [
            entry.label,
            f"{trials[0][0]:,}",
            *(f"{median(rates[entry.name][size]):,.0f}" for size in CALL_SIZES),
        ]
        for entry, trials in results.items()
    ]
    targets = []
    for size in CALL_SIZES if {"djbus", "pgqueuer"} <= rates.keys() else ():
        ratio = Ratio.of(rates["djbus"][size], rates["pgqueuer"][size])
        name, wanted = f"bulk enqueue, {size:,} a call", f"{TIMES_PGQUEUER}x pgqueuer"
        targets.append(Target(name, wanted, str(ratio), ratio.median >= TIMES_PGQUEUER))
    columns = ["contender", "jobs", *(f"jobs/s, {size:,} a call" for size in CALL_SIZES)]
    return Report([Table("Bulk enqueue", columns, rows)], targets)
