"""From just before a publish to the line after the job's wait, beside enqueue to start."""

import random
import time
from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks.contenders import STEP_PEERS
from benchmarks.contenders.base import Entry
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, milliseconds, times
from benchmarks.scenarios.latency import FLIGHT, REST, WARM_UP
from benchmarks.trial import Trial
from benchmarks.workers import Workers

PAIRS = 100
MOST_TIMES = 3

_rests = random.Random(0)


def send(trial: Trial, workers: Workers, number: int, call: Callable[[], None]) -> float:
    """Make the call on an idle worker, wait for the job's number, and give the call's time."""
    time.sleep(REST + _rests.uniform(0, REST))
    sent_at = time.monotonic()
    call()
    # Sleeping first keeps the harness off the processor while the job is on its way.
    time.sleep(FLIGHT)
    trial.await_starts(workers, number + 1)
    return sent_at


def measure(pairs: int, trial: Trial) -> tuple[float, float]:
    """The medians of enqueue to start and of publish to resume, which take turns."""
    contender, sent_at = trial.contender, []
    with trial.workers() as workers:
        for plain in range(0, 2 * (WARM_UP + pairs), 2):
            enqueue = partial(contender.enqueue_each, range(plain, plain + 1))
            sent_at.append(send(trial, workers, plain, enqueue))
            contender.enqueue_receiver(receiver := plain + 1)
            workers.wait(partial(contender.is_receiving, receiver), "a job to wait for its event")
            sent_at.append(send(trial, workers, receiver, partial(contender.publish, receiver)))
        trial.await_stored(workers)
    starts = sorted(trial.verified_starts(len(sent_at)), key=lambda start: start.number)
    delays = [start.time - sent_at[start.number] for start in starts[2 * WARM_UP :]]
    return median(delays[::2]), median(delays[1::2])


def run(plan: Plan) -> Report:
    entries = map(Entry, ["djbus", *STEP_PEERS])
    rows, targets = [], []
    for entry, trials in plan.measure(entries, partial(measure, plan.size(PAIRS))).items():
        start, resume = map(median, zip(*trials, strict=True))
        rows.append([entry.name, milliseconds(start), milliseconds(resume), times(resume, start)])
        if entry.name == "djbus":
            wanted, met = f"within {MOST_TIMES}x enqueue to start", resume <= MOST_TIMES * start
            targets.append(Target("publish to resume", wanted, times(resume, start), met))
    columns = ["contender", "enqueue to start", "publish to resume", "ratio"]
    return Report([Table("Waking a job, at the median", columns, rows)], targets)
