"""How soon a high-priority job starts when it is enqueued into a deep backlog."""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from statistics import median

from benchmarks.contenders.base import Entry
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, milliseconds
from benchmarks.snapshot_holder import held_snapshot
from benchmarks.trial import Trial

BACKLOG = 300_000
ENTRY = Entry("djbus", processes=2)
SAME, OTHER = "the same queue", "another queue"
# How much of the backlog is gone when each urgent job is enqueued, and where it goes.
URGENT = [(0.1, SAME), (0.2, OTHER), (0.3, SAME), (0.4, OTHER), (0.5, SAME), (0.6, OTHER)]
LIMIT = 0.5


@dataclass(frozen=True)
class Urgent:
    place: str
    delay: float
    overtaken: int


def measure(backlog: int, held: bool, trial: Trial) -> list[Urgent]:
    trial.fill(backlog)
    sent = {}
    with held_snapshot(trial.contender.url) if held else nullcontext(), trial.workers() as workers:
        for number, (gone, place) in enumerate(URGENT, start=backlog):
            trial.await_starts(workers, round(backlog * gone))
            sent[number] = place, time.monotonic()
            # A queue that no worker has seen yet is the hardest one to notice.
            trial.contender.enqueue_urgent(number, "default" if place == SAME else f"new-{number}")
        trial.await_starts(workers, backlog + len(URGENT))
        trial.await_stored(workers)
    urgent, remaining = [], backlog
    for start in trial.verified_starts(backlog + len(URGENT)):
        if start.number in sent:
            place, sent_at = sent[start.number]
            urgent.append(Urgent(place, start.time - sent_at, remaining))
        else:
            remaining -= 1
    return urgent


def run(plan: Plan) -> Report:
    backlog = plan.size(BACKLOG)
    rows, targets = [], []
    for held in (False, True):
        for trials in plan.measure([ENTRY], partial(measure, backlog, held)).values():
            for place in (SAME, OTHER):
                placed = [[job for job in jobs if job.place == place] for jobs in trials]
                delay = median(max(job.delay for job in jobs) for jobs in placed)
                overtaken = min(job.overtaken for jobs in placed for job in jobs)
                case = place + (", snapshot held" if held else "")
                rows.append([case, milliseconds(delay), f"{overtaken:,}"])
                # A job that started only because the backlog had run out proves nothing.
                measured = milliseconds(delay) + ("" if overtaken else ", after the backlog")
                met = delay <= LIMIT and overtaken > 0
                targets.append(Target(f"high priority, {case}", f"within {LIMIT} s", measured, met))
    title = f"A high-priority job enqueued into a backlog of {backlog:,}, on {ENTRY.sizing}"
    columns = ["enqueued into", "slowest start of 3", "fewest jobs overtaken"]
    return Report([Table(title, columns, rows)], targets)
