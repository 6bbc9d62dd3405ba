"""Whether keys get the threads' time in proportion to their weights."""

import time
from functools import partial
from statistics import median
from typing import NamedTuple

import djbus
from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target
from benchmarks.scenarios.shares.halt import halt
from benchmarks.trial import Trial

WEIGHTS = (1, 2, 4)
WARM_UP = 1
TOLERANCE = 0.1
# The jobs of one claim have the same time.
_CLAIMS = "SELECT count(*) FROM djbus_job WHERE state = 'running' GROUP BY process, claimed_at"


class Case(NamedTuple):
    name: str
    # The seconds that a job of each key takes.
    lengths: tuple[float, float, float]
    processes: int
    threads: int
    # For how many seconds it is measured.
    window: float


CASES = (
    Case("equal jobs", (0.01, 0.01, 0.01), 2, 4, 3),
    Case("the lightest key has the longest jobs", (0.05, 0.01, 0.002), 2, 4, 5),
    Case("the heaviest key has the longest jobs", (0.002, 0.01, 0.05), 2, 4, 5),
    Case("one thread, equal jobs", (0.06, 0.06, 0.06), 1, 1, 9),
    Case("one thread, unequal jobs", (0.06, 0.09, 0.12), 1, 1, 9),
)


def measure(case: Case, window: float, trial: Trial) -> tuple[float, ...]:
    """Each key's share of the thread time, and then the size of the largest claim seen."""
    # Each key has enough to keep every thread busy by itself, and its backlog follows the last.
    seconds = (WARM_UP + window + 1) * case.processes * case.threads
    calls = [
        (weight, length)
        for weight, length in zip(WEIGHTS, case.lengths, strict=True)
        for _ in range(round(seconds / length))
    ]
    task = trial.contender.tasks.weighted
    djbus.enqueue_many(djbus.job(task, number, *call) for number, call in enumerate(calls))
    trial.settle()
    with trial.workers() as workers:
        workers.wait(lambda: len(trial.ledger.pids()) == case.processes, "every process to start")
        begin = time.monotonic() + WARM_UP
        claims = [0]
        while time.monotonic() < begin + window:
            claims += [jobs for (jobs,) in trial.contender.database.execute(_CLAIMS)]
            time.sleep(0.2)
        times = {one.number: one.time for one in halt(trial, workers, len(calls), entries=2)}
    used = dict.fromkeys(WEIGHTS, 0.0)
    for number, (weight, _) in enumerate(calls):
        if start := times.get(2 * number):
            used[weight] += max(min(times[2 * number + 1], begin + window) - max(start, begin), 0)
    if not (total := sum(used.values())):
        raise TrialError("No job ran while the shares were measured.")
    return *(one / total for one in used.values()), max(claims)


def run(plan: Plan) -> Report:
    rows, targets = [], []
    for case in CASES:
        entry = Entry("djbus", case.processes, case.threads, task="weighted")
        window = case.window * max(plan.scale, 0.5)
        trials = plan.measure([entry], partial(measure, case, window))[entry]
        *shares, claim_size = map(median, zip(*trials, strict=True))
        pairs = zip(shares, WEIGHTS, strict=True)
        off = max(abs(share * sum(WEIGHTS) / weight - 1) for share, weight in pairs)
        lengths = ", ".join(f"{length * 1000:g}" for length in case.lengths)
        sizing = f"{case.processes} of {case.threads}"
        rows.append(
            [case.name, lengths, sizing, f"{claim_size:.0f}", *map("{:.1%}".format, shares)]
        )
        wanted = f"each within {TOLERANCE:.0%} of its due"
        targets.append(Target(f"shares, {case.name}", wanted, f"{off:.1%}", off <= TOLERANCE))
    columns = ["case", "jobs, ms", "processes of threads", "largest claim"]
    columns += [f"weight {weight}, due {weight / sum(WEIGHTS):.1%}" for weight in WEIGHTS]
    return Report([Table("Shares of the threads' time", columns, rows)], targets)
