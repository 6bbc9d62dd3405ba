"""What a default `runbus` costs while there is nothing to do."""

import time
from functools import partial
from statistics import median

from benchmarks.contenders.base import Entry
from benchmarks.machine import processor_time, sessions
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target
from benchmarks.trial import Trial
from benchmarks.workers import Memory, Workers

SECONDS = 30
# Some duties first run 10 s after the start.
SETTLING = 12
MOST_OF_A_CORE = 0.01
MOST_QUERIES = 10
MOST_MEMORY = 110

# Each message that runbus sends is one transaction.
_TRANSACTIONS = """
    SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = current_database()
"""


def measure(seconds: float, trial: Trial) -> tuple[float, ...]:
    trial.fill(1)
    with trial.workers() as workers:
        trial.await_starts(workers, 1)
        used = load(seconds, trial, workers)
        memory = Memory.of(process.pid for process in workers.family())
        return (*used, (memory.pss or 0) / 2**20)


def load(seconds: float, trial: Trial, workers: Workers) -> tuple[float, ...]:
    """For each second: runbus's processor time, that of its sessions, and its queries."""
    database = trial.contender.database
    workers.watch(lambda: False, until=time.monotonic() + SETTLING, every=1)
    family, served = workers.family(), sessions(database)

    def reading() -> tuple[float, ...]:
        [(transactions,)] = database.execute(_TRANSACTIONS)
        return processor_time(family), processor_time(served), transactions

    began, before = time.monotonic(), reading()
    workers.watch(lambda: False, until=began + seconds, every=1)
    took, after = time.monotonic() - began, reading()
    return tuple((late - early) / took for early, late in zip(before, after, strict=True))


def run(plan: Plan) -> Report:
    entry = Entry("djbus")
    trials = plan.measure([entry], partial(measure, max(SECONDS * plan.scale, 5))).get(entry)
    if not trials:
        return Report([])
    own, server, queries, memory = map(median, zip(*trials, strict=True))
    columns = ["runbus, of a core", "its sessions, of a core", "queries/s", "memory, MiB of PSS"]
    row = [f"{own:.2%}", f"{server:.2%}", f"{queries:.1f}", f"{memory:.0f}" if memory else "-"]
    targets = [
        Target("idle", f"under {MOST_OF_A_CORE:.0%} of a core", f"{own:.2%}", own < MOST_OF_A_CORE),
        Target("idle", f"under {MOST_QUERIES} queries/s", f"{queries:.1f}", queries < MOST_QUERIES),
    ]
    if memory:
        goal = f"memory of at most {MOST_MEMORY} MiB of PSS"
        targets.append(Target("idle", goal, f"{memory:.1f}", memory <= MOST_MEMORY))
    return Report([Table("Idle", columns, [row])], targets)
