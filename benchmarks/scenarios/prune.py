"""Whether retention deletes finished jobs as fast as workers at their top rate make them."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from threading import Event
from typing import NamedTuple

import psycopg

from benchmarks.contenders.base import Entry
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target
from benchmarks.timed_drain import time_drain
from benchmarks.trial import Trial

JOBS = 600_000
KEEP = 1.0
# With this KEEP_FINISHED, a scheduler that has caught up looks again a second later.
LONGEST_OVERSTAY = 3.0
EVERY = 0.1
_OLDEST = """
    SELECT date_part('epoch', clock_timestamp() - min(finished_at))
    FROM djbus_finishedjob WHERE keep_until IS NULL
"""


class Outcome(NamedTuple):
    rate: float
    # The greatest age that a finished job reached, in seconds.
    oldest: float
    # Finished jobs that were still there at the end.
    left: int


def measure(jobs: int, trial: Trial) -> Outcome:
    trial.fill(jobs)
    is_over = Event()
    with ThreadPoolExecutor(1) as thread:
        oldest = thread.submit(_watch_oldest, trial.contender.url, is_over)
        try:
            drain = time_drain(trial, jobs)
        finally:
            is_over.set()
    [(left,)] = trial.contender.database.execute("SELECT count(*) FROM djbus_finishedjob")
    return Outcome(drain.rate, oldest.result(), left)


def _watch_oldest(url: str, is_over: Event) -> float:
    """Only while jobs remain: once the scheduler has been stopped, the rest just grow old."""
    oldest = 0.0
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("SET enable_seqscan = off")
        while not is_over.wait(EVERY):
            [(age,)] = database.execute(_OLDEST)
            oldest = max(oldest, age or 0)
            if not database.execute("SELECT FROM djbus_job ORDER BY id DESC LIMIT 1").rowcount:
                break
    return oldest


def run(plan: Plan) -> Report:
    jobs = plan.size(JOBS)
    rows, targets = [], []
    for processes in plan.processes:
        entries = [Entry("djbus", processes), Entry("djbus", processes, keep=KEEP)]
        if not (results := plan.measure(entries, partial(measure, jobs))):
            continue
        top, pruned = (Outcome(*map(median, zip(*results[one], strict=True))) for one in entries)
        overstay = max(pruned.oldest - KEEP, 0)
        rates = f"{top.rate:,.0f}", f"{pruned.rate:,.0f} ({pruned.rate / top.rate:.0%})"
        rows.append([str(processes), *rates, f"{overstay:.1f} s", f"{pruned.left:,.0f}"])
        # In a short drain no job could outstay the limit, however slow the pruning.
        if jobs / pruned.rate > 2 * (KEEP + LONGEST_OVERSTAY):
            name = f"retention, {entries[0].sizing}"
            wanted = f"no job outstays by {LONGEST_OVERSTAY:g} s"
            targets.append(Target(name, wanted, f"{overstay:.1f} s", overstay < LONGEST_OVERSTAY))
    columns = ["processes", "all kept, jobs/s", "pruned, jobs/s", "longest overstay", "rows left"]
    title = f"Draining {jobs:,} jobs that are each kept for {KEEP:g} s"
    return Report([Table(title, columns, rows)], targets)
