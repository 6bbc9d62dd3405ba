"""Whether quick jobs get stuck behind slow ones while other threads have nothing to do."""

import itertools
import time
from dataclasses import dataclass
from functools import partial
from statistics import median

from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.ledger import check_exactly_once
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, milliseconds
from benchmarks.trial import Trial
from benchmarks.workers import Workers

NOOPS = 10_000
ENTRY = Entry("djbus", processes=2, threads=4)
# Where the one-minute jobs stand, as the part of the no-ops that is ahead of each.
LAYOUTS = {"spread out": (0.2, 0.4, 0.6, 0.8), "adjacent": (0.5, 0.5, 0.5, 0.5)}
# Four threads are always free of slow jobs, so if nothing starts for this long they are idle.
STANDSTILL = 0.005
TIME_BOX = 15
LIMIT = 1


@dataclass(frozen=True)
class HoldUp:
    idle: float
    longest_standstill: float
    most_in_one_process: int
    stranded: int


def measure(noops: int, layout: tuple[float, ...], trial: Trial) -> HoldUp:
    with trial.workers() as workers:
        first = _warm_up(trial, workers)
        slow = {first + round(noops * part) + index for index, part in enumerate(layout)}
        sent = range(first + noops + len(slow))
        trial.contender.enqueue_mixed(sent[first:], slow)
        enqueued_at = time.monotonic()
        deadline = enqueued_at + TIME_BOX
        finished = workers.watch(lambda: trial.ledger.count() >= len(sent), until=deadline)
        if finished:
            quick = first + noops
            workers.wait(lambda: trial.contender.done() == quick, "the no-ops to be stored")
        # Read before the workers stop: shutting down hands jobs back, and they might then start.
        starts = trial.ledger.starts()
    check_exactly_once(starts, sent, cut_short=not finished)

    moments = [s.time for s in starts if s.time > enqueued_at and s.number not in slow]
    stranded = len(sent) - len(starts)
    moments = [enqueued_at, *moments, *([deadline] if stranded else [])]
    gaps = [later - earlier for earlier, later in itertools.pairwise(moments)]
    # The no-op that started last waited through every one of the standstills.
    idle = sum(gap for gap in gaps if gap >= STANDSTILL)
    pids = [start.pid for start in starts if start.number in slow]
    return HoldUp(idle, max(gaps, default=0), max(map(pids.count, pids), default=0), stranded)


def _warm_up(trial: Trial, workers: Workers) -> int:
    """Run no-ops until all processes are up and expect quick jobs. Return how many it took."""
    sent = 0
    deadline = time.monotonic() + TIME_BOX
    while len(trial.ledger.pids()) < ENTRY.processes:
        if time.monotonic() > deadline:
            raise TrialError(f"After {TIME_BOX} s, not every process had run a job.")
        trial.contender.enqueue_many(range(sent, sent + 2_000))
        sent += 2_000
        trial.await_starts(workers, sent)
    trial.await_stored(workers)
    return sent


def run(plan: Plan) -> Report:
    noops = plan.size(NOOPS)
    rows, targets = [], []
    for name, layout in LAYOUTS.items():
        for trials in plan.measure([ENTRY], partial(measure, noops, layout)).values():
            idle = median(t.idle for t in trials)
            stranded = max(t.stranded for t in trials)
            held_up = milliseconds(idle)
            if stranded:
                held_up += f"; {stranded:,} had not started after {TIME_BOX} s"
            longest = milliseconds(median(t.longest_standstill for t in trials))
            together = ", ".join(str(t.most_in_one_process) for t in trials)
            rows.append([name, together, held_up, longest])
            met = idle < LIMIT and not stranded
            targets.append(
                Target(f"held up by slow jobs, {name}", f"under {LIMIT} s", held_up, met)
            )
    title = f"4 one-minute jobs among {noops:,} no-ops, on 2 processes of 4 threads"
    columns = ["slow jobs", "most in one process", "held up beside idle threads", "longest stretch"]
    return Report([Table(title, columns, rows)], targets)
