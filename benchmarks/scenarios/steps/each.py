"""What `each` costs, against a bare loop with the same pages and transactions."""

from functools import partial
from statistics import median

import psutil

from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.ledger import check_exactly_once
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target
from benchmarks.trial import Trial

ROWS = 1_000_000
SHARE = 0.85
MOST_GROWTH = 1.1

_TABLE = """
    CREATE TABLE account (id integer PRIMARY KEY, name text NOT NULL, balance integer NOT NULL)
    WITH (autovacuum_enabled = off)
"""
_FILL = "INSERT INTO account SELECT n, 'account ' || n, 0 FROM generate_series(1, %s) n"


def measure(rows: int, trial: Trial) -> tuple[float, int, int]:
    """Rows a second, and the worker's RSS: a tenth of the way through, and at its highest."""
    database, ledger = trial.contender.database, trial.ledger
    database.execute(_TABLE)
    database.execute(_FILL, [rows])
    database.execute("VACUUM account")
    trial.fill(1)
    with trial.workers() as workers:
        trial.await_starts(workers, 1)
        worker, sizes = psutil.Process(ledger.pids()[0]), []

        def has_ended() -> bool:
            sizes.append(worker.memory_info().rss)
            return ledger.count() > 1

        workers.wait(has_ended, "the last page", every=0.1)
        trial.await_stored(workers)
    check_exactly_once(starts := ledger.starts(), range(2))
    [(once,)] = database.execute("SELECT count(*) FROM account WHERE balance = 1")
    if once != rows or trial.contender.done() != 1:
        raise TrialError(f"Of {rows:,} rows, {once:,} were handled once, or the job is not done.")
    return rows / (starts[1].time - starts[0].time), sizes[len(sizes) // 10], max(sizes)


def run(plan: Plan) -> Report:
    if "djbus" not in plan.contenders:
        return Report([])
    size, entries = plan.size(ROWS), [Entry("djbus", task=task) for task in ("bare_loop", "each")]
    bare, each = (
        list(map(median, zip(*trials, strict=True)))
        for trials in plan.measure(entries, partial(measure, size)).values()
    )
    rows = [
        [name, f"{rate:,.0f}", f"{early / 2**20:.0f}", f"{peak / 2**20:.0f}"]
        for name, (rate, early, peak) in (("a bare loop", bare), ("each", each))
    ]
    columns = ["walk", "rows/s", "worker's RSS after a tenth, MiB", "at its highest"]
    kept, growth = each[0] / bare[0], each[2] / each[1]
    targets = [
        Target("each", f"{SHARE:.0%} of a bare loop", f"{kept:.0%}", kept >= SHARE),
        Target("memory of each", f"under {MOST_GROWTH}x", f"{growth:.2f}x", growth < MOST_GROWTH),
    ]
    return Report([Table(f"A backfill of {size:,} rows", columns, rows)], targets)
