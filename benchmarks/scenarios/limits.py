"""What limits cost: 1,000 concurrency keys, a rate key for each job, and one ordered key."""

from functools import partial

from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target
from benchmarks.timed_drain import Drain, median_rate, rate_ratio, time_drain
from benchmarks.trial import Trial

# By contender and task. dj-queue gets fewer, but enough for jobs to wait on every key.
JOBS = {
    ("djbus", "noop"): 100_000,
    ("djbus", "keyed"): 50_000,
    ("dj-queue", "keyed"): 5_000,
    ("djbus", "rated"): 30_000,
    ("djbus", "ordered"): 5_000,
}
WORK = {
    "noop": "no limits",
    "keyed": "1,000 keys, 1 slot each",
    "rated": "a rate key for each job",
    "ordered": "one ordered key",
}
SHARE_OF_PLAIN = 0.5
SHARE_OF_KEYED = 0.5
TIMES_DJ_QUEUE = 10
ORDERED_RATE = 1200


def measure(plan: Plan, trial: Trial) -> Drain:
    entry = trial.contender.entry
    jobs = plan.size(JOBS[entry.name, entry.task])
    trial.fill(jobs)
    # One worker may well keep an ordered key to itself.
    drain = time_drain(trial, jobs, shared=entry.task != "ordered")
    if entry.task == "ordered" and [s.number for s in trial.ledger.starts()] != list(range(jobs)):
        raise TrialError("The jobs of the ordered key did not start in order.")
    return drain


def run(plan: Plan) -> Report:
    rows, targets = [], []
    for processes in plan.processes:
        entries = [Entry(name, processes, task=task) for name, task in JOBS]
        results = plan.measure(entries, partial(measure, plan))
        by_work = {(one.name, one.task): drains for one, drains in results.items()}
        for entry, drains in results.items():
            who = [entry.name, WORK[entry.task], str(processes)]
            rows.append([*who, f"{drains[0].jobs:,}", f"{median_rate(drains):,.0f}"])
        if "djbus" in plan.contenders:
            targets += _targets(by_work, entries[0].sizing)
    columns = ["contender", "work", "processes", "jobs", "jobs/s"]
    return Report([Table("Limits", columns, rows)], targets)


def _targets(drains: dict[tuple[str, str], list[Drain]], sizing: str) -> list[Target]:
    plain, keyed, rated, ordered = (drains["djbus", task] for task in WORK)
    peer = drains.get(("dj-queue", "keyed"))
    marks = [
        ("1,000 concurrency keys", keyed, SHARE_OF_PLAIN, "the plain rate", plain),
        ("1,000 concurrency keys", keyed, TIMES_DJ_QUEUE, "dj-queue", peer),
        ("a rate key for each job", rated, SHARE_OF_KEYED, "concurrency keys", keyed),
    ]
    targets = [
        Target(f"{name}, {sizing}", f"{factor}x {whose}", str(ratio), ratio.median >= factor)
        for name, ours, factor, whose, theirs in marks
        if theirs and (ratio := rate_ratio(ours, theirs))
    ]
    rate, rates = median_rate(ordered), [drain.rate for drain in ordered]
    measured = f"{rate:,.0f} jobs/s ({min(rates):,.0f} to {max(rates):,.0f})"
    name, wanted = f"one ordered key, {sizing}", f"{ORDERED_RATE:,} jobs/s"
    return [*targets, Target(name, wanted, measured, rate >= ORDERED_RATE)]
