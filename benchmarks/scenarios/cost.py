"""What one job takes of the processors, the write-ahead log and the disk."""

from functools import partial
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.contenders.base import Entry
from benchmarks.machine import processor_time, sessions
from benchmarks.plan import Plan
from benchmarks.report import Report, Table
from benchmarks.trial import Trial

JOBS = 300_000
_WRITTEN = "SELECT pg_current_wal_lsn() - '0/0'"
_HISTORY = "SELECT pg_total_relation_size('djbus_finishedjob')"


class Cost(NamedTuple):
    # Microseconds of a processor.
    server: float
    workers: float
    # Bytes.
    log: float
    history: float


def measure(jobs: int, trial: Trial) -> Cost:
    database, ledger = trial.contender.database, trial.ledger
    [(log_before,)] = database.execute(_WRITTEN)
    trial.fill(jobs)
    with trial.workers() as workers:
        # Start-up is over by then.
        trial.await_starts(workers, jobs // 5)
        sides = sessions(database), [psutil.Process(pid) for pid in ledger.pids()]
        first, before = ledger.count(), [processor_time(side) for side in sides]
        trial.await_starts(workers, jobs)
        trial.await_stored(workers)
        spent = [processor_time(side) - then for side, then in zip(sides, before, strict=True)]
    trial.verified_starts(jobs)
    [(log_after,)], [(history,)] = database.execute(_WRITTEN), database.execute(_HISTORY)
    server, own = (seconds * 1e6 / max(jobs - first, 1) for seconds in spent)
    return Cost(server, own, float(log_after - log_before) / jobs, history / jobs)


def run(plan: Plan) -> Report:
    entries = [Entry("djbus", processes) for processes in plan.processes]
    rows = [
        [str(entry.processes), *(f"{median(column):,.0f}" for column in zip(*costs, strict=True))]
        for entry, costs in plan.measure(entries, partial(measure, plan.size(JOBS))).items()
    ]
    columns = ["processes", "PostgreSQL, us", "workers, us", "WAL, bytes", "history, bytes"]
    return Report([Table("The cost of one job", columns, rows)], [])
