"""What a fair key adds to a bulk enqueue."""

import time
from functools import partial
from statistics import median
from typing import NamedTuple

from benchmarks.contenders.base import Entry
from benchmarks.machine import processor_time, sessions
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target
from benchmarks.timed_drain import time_drain
from benchmarks.trial import Trial

JOBS = 100_000
CALL_SIZE = 10_000
WARM_UP = 20
SHARE = 0.7
ENTRIES = {
    "no key": Entry("djbus", 2, task="unshared", keys=1_000),
    "one key": Entry("djbus", 2, task="shared", keys=1),
    "1,000 keys": Entry("djbus", 2, task="shared", keys=1_000),
}


class Figures(NamedTuple):
    rate: float
    # Microseconds of a processor, for each job.
    python: float
    server: float


def measure(jobs: int, trial: Trial) -> Figures:
    contender, numbers = trial.contender, range(WARM_UP, WARM_UP + jobs)
    contender.enqueue_many(range(WARM_UP))
    server = sessions(contender.database)

    def clocks() -> tuple[float, float, float]:
        return time.monotonic(), time.process_time(), processor_time(server)

    before = clocks()
    for first in range(0, jobs, CALL_SIZE):
        contender.enqueue_many(numbers[first : first + CALL_SIZE])
    elapsed, *spent = (now - then for now, then in zip(clocks(), before, strict=True))
    # The drain shows that every job is there, and runs once.
    time_drain(trial, WARM_UP + jobs, shared=False)
    return Figures(jobs / elapsed, *(seconds * 1e6 / jobs for seconds in spent))


def run(plan: Plan) -> Report:
    jobs = plan.size(JOBS)
    results = plan.measure(ENTRIES.values(), partial(measure, jobs))
    figures = {
        case: Figures(*map(median, zip(*results[entry], strict=True)))
        for case, entry in ENTRIES.items()
    }
    rows, targets = [], []
    for case, (rate, python, server) in figures.items():
        kept = rate / figures["no key"].rate
        rows.append([case, f"{rate:,.0f}", f"{kept:.0%}", f"{python:.1f}", f"{server:.1f}"])
        if case != "no key":
            wanted = f"{SHARE:.0%} of that without"
            targets.append(Target(f"bulk enqueue, {case}", wanted, f"{kept:.0%}", kept >= SHARE))
    columns = ["jobs have", "jobs/s", "of the plain rate", "Python, us", "PostgreSQL, us"]
    return Report([Table(f"Bulk enqueue of {jobs:,} jobs with fair keys", columns, rows)], targets)
