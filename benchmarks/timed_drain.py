"""Times workers as they empty a queue that was filled before they started."""

import math
import sys
import time
from dataclasses import dataclass
from statistics import median

from benchmarks.ledger import Start, check_exactly_once
from benchmarks.report import Ratio
from benchmarks.trial import Trial
from benchmarks.workers import Memory


@dataclass(frozen=True)
class Drain:
    jobs: int
    rate: float
    # None when the time ran out before half of the jobs had started.
    worker_memory: Memory | None
    total_memory: Memory | None
    cut_short: bool


def median_rate(drains: list[Drain]) -> float:
    return median(drain.rate for drain in drains)


def rate_ratio(ours: list[Drain], theirs: list[Drain]) -> Ratio:
    return Ratio.of((drain.rate for drain in ours), (drain.rate for drain in theirs))


def time_drain(
    trial: Trial, jobs: int, time_box: float = math.inf, *, shared: bool = True
) -> Drain:
    """Jobs that are `shared` among the processes are timed from when all of those are up."""
    ledger = trial.ledger
    worker_memory = total_memory = None
    with trial.workers() as workers:
        trial.await_starts(workers, 1)
        deadline = time.monotonic() + time_box

        def reach(count: int) -> bool:
            if math.isfinite(deadline):
                return workers.watch(lambda: ledger.count() >= count, until=deadline)
            trial.await_starts(workers, count)
            return True

        if reach(jobs // 2):
            worker_memory = Memory.of(ledger.pids())
            total_memory = Memory.of(process.pid for process in workers.family())
        finished = reach(jobs)
        end = trial.await_stored(workers) if finished else deadline

    if finished:
        starts = trial.verified_starts(jobs)
    else:
        starts = ledger.starts()
        check_exactly_once(starts, range(jobs), cut_short=True)
        starts = [start for start in starts if start.time <= end]
    timed = _after_start_up(starts, trial.contender.entry.processes if shared else 1)
    rate = len(timed) / (end - timed[0].time)
    return Drain(jobs, rate, worker_memory, total_memory, cut_short=not finished)


def _after_start_up(starts: list[Start], processes: int) -> list[Start]:
    """The jobs from the moment when the last process to come up started its first."""
    seen = set()
    for index, start in enumerate(starts[: len(starts) // 2 + 1]):
        seen.add(start.pid)
        if len(seen) == processes:
            return starts[index:]
    print(
        "    Half the jobs were gone before all processes were up, so this figure includes "
        "start-up. Raise --scale.",
        file=sys.stderr,
    )
    return starts
