"""How soon the first job of a new key starts, behind the backlog of another."""

import time
from functools import partial
from statistics import median

import djbus
from benchmarks import work
from benchmarks.contenders.base import Entry
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, milliseconds
from benchmarks.scenarios.shares.halt import halt
from benchmarks.trial import Trial

BACKLOG = 1_000_000
ENTRY = Entry("djbus", processes=2, threads=4, task="shared", keys=1)
# The backlog begins with this many jobs that keep every thread waiting. The rest are no-ops.
SLOW = 1_200
CASES = (f"jobs of {work.WAIT * 1000:g} ms", "no-ops")
NEWCOMERS = 5
LIMIT = 0.25


def measure(backlog: int, trial: Trial) -> list[tuple[float, int]]:
    """For each new key: how long its job waited, and how many jobs it overtook."""
    task, slow = trial.contender.tasks.shared, min(SLOW, backlog // 4)
    djbus.enqueue_many(djbus.job(task, number, 0, work.WAIT) for number in range(slow))
    trial.contender.enqueue_many(range(slow, backlog))
    trial.settle()
    turns = range(2, NEWCOMERS + 2)
    moments = [slow * turn // 10 for turn in turns] + [slow + backlog * n // 100 for n in turns]
    sent_at = {}
    with trial.workers() as workers:
        for number, gone in enumerate(moments, start=backlog):
            trial.await_starts(workers, gone)
            sent_at[number] = time.monotonic()
            task.enqueue(number, number)
        # A job that has not started by then has missed the target, and is waited for in earnest.
        workers.watch(lambda: False, until=time.monotonic() + LIMIT)
        workers.wait(
            lambda: sent_at.keys() <= {start.number for start in trial.ledger.starts()},
            "the jobs of the new keys",
            every=1,
        )
        starts = halt(trial, workers, backlog + len(sent_at))
    found, remaining = {}, backlog
    for start in starts:
        if start.number in sent_at:
            found[start.number] = start.time - sent_at[start.number], remaining
        else:
            remaining -= 1
    return [found[number] for number in sent_at]


def run(plan: Plan) -> Report:
    backlog = plan.size(BACKLOG)
    trials = plan.measure([ENTRY], partial(measure, backlog))[ENTRY]
    rows, targets = [], []
    for index, case in enumerate(CASES):
        jobs = [one[index * NEWCOMERS : (index + 1) * NEWCOMERS] for one in trials]
        usual = median(delay for one in jobs for delay, _ in one)
        slowest = median(max(delay for delay, _ in one) for one in jobs)
        overtaken = min(count for one in jobs for _, count in one)
        rows.append([case, milliseconds(usual), milliseconds(slowest), f"{overtaken:,}"])
        # A job that started only because the backlog had run out proves nothing.
        measured = milliseconds(slowest) + ("" if overtaken else ", after the backlog")
        met = slowest <= LIMIT and overtaken > 0
        targets.append(Target(f"a new key, among {case}", f"within {LIMIT} s", measured, met))
    title = f"A new key's first job, behind {backlog:,} of another, on {ENTRY.sizing}"
    columns = ["among", "median start", f"slowest of {NEWCOMERS}", "fewest jobs overtaken"]
    return Report([Table(title, columns, rows)], targets)
