"""How fast workers drain jobs of ten no-op steps, with each contender in its best set-up."""

from functools import partial

from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, times
from benchmarks.timed_drain import Drain, median_rate, time_drain
from benchmarks.trial import Trial
from benchmarks.work import STEPS

JOBS = 3000
TIMES_THE_FASTER_PEER = 2

_sync = partial(Entry, task="ten_steps", steps=STEPS)
_async = partial(Entry, task="ten_async_steps", steps=STEPS)


def set_ups(processes: int) -> list[Entry]:
    """A django-absurd process has one connection, so only more processes overlap its commits."""
    return [
        _sync("djbus", processes),
        _sync("djbus", processes, threads=2),
        _async("djbus", processes),
        _sync("dbos", processes, threads=1, batch_size=32),
        _sync("dbos", processes, threads=4, batch_size=32),
        _sync("dbos", processes * 2, threads=1, batch_size=32),
        _async("dbos", processes, batch_size=32),
        _sync("django-absurd", processes, threads=8),
        _async("django-absurd", processes, threads=16),
        _async("django-absurd", processes, threads=1, batch_size=20),
        _async("django-absurd", processes * 2, threads=1, batch_size=20),
    ]


def measure(jobs: int, trial: Trial) -> Drain:
    """The drain's jobs and rate count steps."""
    jobs = max(20, round(jobs * trial.contender.drain_share))
    trial.fill(jobs)
    drain = time_drain(trial, jobs * STEPS)
    if (stored := trial.contender.stored_steps()) != drain.jobs:
        raise TrialError(f"{drain.jobs:,} steps ran, but the store has {stored:,}.")
    return drain


def run(plan: Plan) -> Report:
    results = plan.measure(set_ups(max(plan.processes)), partial(measure, plan.size(JOBS)))
    rates = {entry: median_rate(drains) for entry, drains in results.items()}
    bests = {entry.name: rates[entry] for entry in sorted(rates, key=rates.__getitem__)}
    ours = bests.get("djbus")
    rows = [
        [
            entry.name + (" (its best)" if rate == bests[entry.name] else ""),
            "async" if "async" in entry.task else "sync",
            *(str(size or "") for size in (entry.processes, entry.threads, entry.batch_size)),
            f"{results[entry][0].jobs // STEPS:,}",
            f"{rate:,.0f}",
            times(ours, rate),
        ]
        for entry, rate in rates.items()
    ]
    columns = ["contender", "task", "processes", "threads or coroutines", "batch", "jobs"]
    table = Table(f"Jobs of {STEPS} steps", [*columns, "steps/s", "djbus's best against it"], rows)
    peer = max(bests.keys() - {"djbus"}, key=bests.__getitem__, default=None)
    if not (ours and peer):
        return Report([table])
    wanted, met = f"{TIMES_THE_FASTER_PEER}x {peer}", ours >= TIMES_THE_FASTER_PEER * bests[peer]
    return Report([table], [Target("steps a second", wanted, times(ours, bests[peer]), met)])
