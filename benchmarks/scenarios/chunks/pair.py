"""Whether two chunked tasks both keep full chunks when their items alternate in one queue."""

from functools import partial
from statistics import median

import djbus
from benchmarks.contenders.base import Entry
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target
from benchmarks.scenarios.chunks.rows import TABLE, Sizes, sizes
from benchmarks.trial import Trial

BACKLOG = 60_000
ARRIVING = 20_000
# Items arrive far fewer at a time than a chunk holds, so that idle workers meet them early.
AT_A_TIME = 10
CASES = ("a backlog", "arriving")
FULL = 0.95


def measure(items: int, is_backlog: bool, trial: Trial) -> list[Sizes]:
    tasks = trial.contender.tasks.insert_chunk, trial.contender.tasks.insert_other_chunk

    def enqueue(numbers: range) -> None:
        djbus.enqueue_many(djbus.job(tasks[number % 2], number) for number in numbers)

    trial.contender.database.execute(TABLE)
    # The arrivals begin once the workers have shown that they are up.
    waiting = items if is_backlog else min(items, 400)
    enqueue(range(waiting))
    trial.settle()
    with trial.workers() as workers:
        trial.await_starts(workers, waiting)
        for first in range(waiting, items, AT_A_TIME):
            enqueue(range(first, min(first + AT_A_TIME, items)))
        trial.await_starts(workers, items)
        trial.await_stored(workers)
    trial.verified_starts(items)
    return sizes(trial, items)


def run(plan: Plan) -> Report:
    entry = Entry("djbus", max(plan.processes), task="insert_chunk")
    measures = (
        partial(measure, plan.size(BACKLOG), True),
        partial(measure, plan.size(ARRIVING), False),
    )
    rows, targets = [], []
    for case, results in zip(CASES, plan.compare([entry], *measures), strict=True):
        both = [
            Sizes(*map(median, zip(*trials, strict=True)))
            for trials in zip(*results[entry], strict=True)
        ]
        for name, (items, chunks, smallest, largest, full) in zip("AB", both, strict=True):
            cells = f"{items / chunks:.1f}", f"{smallest:.0f} to {largest:.0f}", f"{full:.1%}"
            rows.append([case, name, f"{items:,.0f}", *cells])
        full, wanted = min(one.full for one in both), f"{FULL:.0%} of items in full chunks"
        targets.append(Target(f"two chunked tasks, {case}", wanted, f"{full:.1%}", full >= FULL))
    columns = ["items are", "task", "items", "mean chunk", "sizes", "in full chunks"]
    return Report([Table(f"Two chunked tasks, on {entry.sizing}", columns, rows)], targets)
