"""Chunks that end in one `bulk_create`, against a job for each row."""

from functools import partial
from statistics import median

from benchmarks import work
from benchmarks.contenders.base import Entry
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, times
from benchmarks.scenarios.chunks.rows import TABLE, sizes
from benchmarks.timed_drain import time_drain
from benchmarks.trial import Trial

# By task. A job for each row gets fewer, so that both take a few seconds.
ITEMS = {"insert_one": 15_000, "insert_chunk": 150_000}
TIMES = 10


def measure(counts: dict[str, int], trial: Trial) -> tuple[float, float]:
    """Items a second, and the mean size of a call."""
    items = counts[trial.contender.entry.task]
    trial.contender.database.execute(TABLE)
    trial.fill(items)
    rate = time_drain(trial, items).rate
    return rate, items / sizes(trial, items)[0].chunks


def run(plan: Plan) -> Report:
    # A last chunk that is not full would spend its wait on the clock.
    counts = {
        task: -(-plan.size(count) // work.CHUNK) * work.CHUNK for task, count in ITEMS.items()
    }
    entries = [Entry("djbus", max(plan.processes), task=task) for task in ITEMS]
    alone, chunked = (
        list(map(median, zip(*trials, strict=True)))
        for trials in plan.measure(entries, partial(measure, counts)).values()
    )
    names = ("a job for each", f"chunks of {work.CHUNK}")
    rows = [
        [name, f"{count:,}", f"{size:.1f}", f"{rate:,.0f}"]
        for name, count, (rate, size) in zip(names, counts.values(), (alone, chunked), strict=True)
    ]
    columns = ["rows are inserted by", "items", "items a call", "items/s"]
    met = chunked[0] >= TIMES * alone[0]
    target = Target(names[1], f"{TIMES}x {names[0]}", times(chunked[0], alone[0]), met)
    return Report([Table(f"Inserting rows, on {entries[0].sizing}", columns, rows)], [target])
