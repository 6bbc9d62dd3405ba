"""The time from just before the enqueue call to the first line of the job, on an idle worker."""

import math
import random
import time
from dataclasses import dataclass
from functools import partial
from itertools import product
from operator import attrgetter
from statistics import median

from benchmarks.contenders.base import Entry
from benchmarks.plan import Plan
from benchmarks.report import Ratio, Report, Table, Target, milliseconds, times
from benchmarks.trial import Trial

JOBS = 400
# A queue's first jobs are not typical: its caches are empty, and djbus checks a new id sequence.
EARLIER = 1000
WARM_UP = 10
FLIGHT = 0.01
REST = 0.005


@dataclass(frozen=True)
class Latency:
    jobs: int
    median: float
    p99: float


def measure(jobs: int, trial: Trial) -> Latency:
    # Rests that span a whole poll interval land at every phase of it, not always the worst.
    spread = max(REST, trial.contender.poll_interval)
    if trial.contender.poll_interval:
        jobs = max(20, jobs // 4)
    rests = random.Random(0)
    sent_at, first = {}, EARLIER + WARM_UP
    trial.fill(EARLIER)
    with trial.workers() as workers:
        trial.await_starts(workers, EARLIER)
        trial.await_stored(workers)
        for number in range(EARLIER, first + jobs):
            sent_at[number] = time.monotonic()
            trial.contender.enqueue_each(range(number, number + 1))
            # Sleeping first keeps the harness off the processor while the job is on its way.
            time.sleep(FLIGHT)
            trial.await_starts(workers, number + 1)
            time.sleep(REST + rests.uniform(0, spread))
        trial.await_stored(workers)
    starts = trial.verified_starts(first + jobs)
    delays = sorted(s.time - sent_at[s.number] for s in starts if s.number >= first)
    return Latency(jobs, median(delays), delays[math.ceil(0.99 * jobs) - 1])


def run(plan: Plan) -> Report:
    results = plan.measure(map(Entry, plan.contenders), partial(measure, plan.size(JOBS)))
    figures = {
        "median": {one.name: median(t.median for t in trials) for one, trials in results.items()},
        "p99": {one.name: median(t.p99 for t in trials) for one, trials in results.items()},
    }
    medians = figures["median"]
    rows = [
        [
            entry.label,
            f"{trials[0].jobs:,}",
            *(milliseconds(figure[entry.name]) for figure in figures.values()),
            times(medians[entry.name], medians.get("djbus")),
        ]
        for entry, trials in results.items()
    ]
    columns = ["contender", "jobs", *figures, "its median against djbus's"]
    trials_of = {entry.name: trials for entry, trials in results.items()}
    targets = []
    for name, peer in product(figures, ("pgqueuer", "celery")):
        if {"djbus", peer} <= trials_of.keys():
            ratio = Ratio.of(*(map(attrgetter(name), trials_of[one]) for one in ("djbus", peer)))
            wanted = f"under 1x {peer}'s"
            targets.append(
                Target(f"enqueue to start, {name}", wanted, str(ratio), ratio.median < 1)
            )
    return Report([Table("Enqueue to start on an idle worker", columns, rows)], targets)
