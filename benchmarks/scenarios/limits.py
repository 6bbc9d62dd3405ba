"""What limits cost: 1,000 concurrency keys, a rate key for each job, and one ordered key."""

from functools import partial

from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, times
from benchmarks.timed_drain import Drain, median_rate, time_drain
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
        rates = {(one.name, one.task): median_rate(drains) for one, drains in results.items()}
        for entry, drains in results.items():
            who = [entry.name, WORK[entry.task], str(processes)]
            rows.append([*who, f"{drains[0].jobs:,}", f"{rates[entry.name, entry.task]:,.0f}"])
        if "djbus" in plan.contenders:
            targets += _targets(rates, entries[0].sizing)
    columns = ["contender", "work", "processes", "jobs", "jobs/s"]
    return Report([Table("Limits", columns, rows)], targets)


def _targets(rates: dict[tuple[str, str], float], sizing: str) -> list[Target]:
    plain, keyed, rated, ordered = (rates["djbus", task] for task in WORK)
    name = f"1,000 concurrency keys, {sizing}"
    wanted = f"{SHARE_OF_PLAIN:.0%} of the plain rate"
    targets = [Target(name, wanted, f"{keyed / plain:.0%}", keyed >= SHARE_OF_PLAIN * plain)]
    if peer := rates.get(("dj-queue", "keyed")):
        wanted = f"{TIMES_DJ_QUEUE}x dj-queue"
        targets.append(Target(name, wanted, times(keyed, peer), keyed >= TIMES_DJ_QUEUE * peer))
    name = f"a rate key for each job, {sizing}"
    wanted = f"{SHARE_OF_KEYED:.0%} of the rate over concurrency keys"
    targets.append(Target(name, wanted, f"{rated / keyed:.0%}", rated >= SHARE_OF_KEYED * keyed))
    name, wanted = f"one ordered key, {sizing}", f"{ORDERED_RATE:,} jobs/s"
    return [*targets, Target(name, wanted, f"{ordered:,.0f} jobs/s", ordered >= ORDERED_RATE)]
