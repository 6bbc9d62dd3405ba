"""Whether a drain keeps its pace with a long backlog, many queues, or beside a paused queue."""

from functools import partial
from statistics import median

import djbus
from benchmarks.contenders.base import Entry
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target
from benchmarks.scenarios import drain
from benchmarks.timed_drain import Drain, median_rate, time_drain
from benchmarks.trial import Trial

MANY = 1_000_000
QUEUES = 1_000
MOST_GROWTH = 1.1


def in_many_queues(jobs: int, trial: Trial) -> Drain:
    noop = trial.contender.tasks.noop
    tasks = [noop.using(queue_name=f"customer-{number}") for number in range(QUEUES)]
    djbus.enqueue_many(djbus.job(tasks[number % QUEUES], number) for number in range(jobs))
    trial.settle()
    return time_drain(trial, jobs)


def beside_paused(jobs: int, held: int, trial: Trial) -> Drain:
    """The paused queue is older, and its name sorts first."""
    task = trial.contender.tasks.noop.using(queue_name="archive")
    djbus.pause("archive")
    for first in range(0, held, 10_000):
        # Should one of them run, the ledger has a number that was never sent.
        djbus.enqueue_many(djbus.job(task, -1) for _ in range(first, min(first + 10_000, held)))
    trial.contender.disregard_waiting()
    return drain.measure(jobs, trial)


def run(plan: Plan) -> Report:
    if "djbus" not in plan.contenders:
        return Report([])
    jobs, many = plan.size(drain.JOBS), plan.size(MANY)
    cases = {
        f"{jobs:,} jobs in one queue": (partial(drain.measure, jobs), None),
        f"{many:,} waiting jobs": (partial(drain.measure, many), 0.9),
        f"{QUEUES:,} queues": (partial(in_many_queues, jobs), 0.8),
        f"beside a paused queue of {many:,}": (partial(beside_paused, jobs, many), 0.85),
    }
    rows, targets = [], []
    for entry in (Entry("djbus", processes) for processes in plan.processes):
        results = plan.compare([entry], *(measure for measure, _ in cases.values()))
        rates = [median_rate(result[entry]) for result in results]
        sizes = [median(one.worker_memory.rss for one in result[entry]) for result in results]
        for (case, (_, share)), rate, size in zip(cases.items(), rates, sizes, strict=True):
            kept, memory = rate / rates[0], f"{size / entry.processes / 2**20:.0f}"
            rows.append([case, str(entry.processes), f"{rate:,.0f}", f"{kept:.0%}", memory])
            if share:
                name, wanted = f"{case}, {entry.sizing}", f"{share:.0%} of the plain rate"
                targets.append(Target(name, wanted, f"{kept:.0%}", kept >= share))
        growth = max(sizes) / sizes[0]
        name, wanted = f"worker memory, {entry.sizing}", f"under {MOST_GROWTH}x in every case"
        targets.append(Target(name, wanted, f"{growth:.2f}x", growth < MOST_GROWTH))
    columns = ["case", "processes", "jobs/s", "kept", "RSS of a worker, MiB"]
    return Report([Table("Large backlogs", columns, rows)], targets)
