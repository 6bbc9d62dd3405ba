"""How much of its pace and memory a drain keeps when its jobs have fair keys."""

from contextlib import nullcontext
from functools import partial
from statistics import median

from benchmarks.contenders.base import Entry
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target
from benchmarks.snapshot_holder import held_snapshot
from benchmarks.timed_drain import Drain, median_rate, time_drain
from benchmarks.trial import Trial

JOBS = 300_000
FEW_KEYS = 1_000
JOBS_OF_EACH = 3
# The parts of the plain rate that are wanted over few keys, and over many.
SHARES = (0.7, 0.4)
MOST_GROWTH = 1.1


def measure(jobs: int, held: bool, trial: Trial) -> Drain:
    trial.fill(jobs)
    with held_snapshot(trial.contender.url) if held else nullcontext():
        return time_drain(trial, jobs)


def run(plan: Plan) -> Report:
    jobs, processes = plan.size(JOBS), max(plan.processes)
    plain = Entry("djbus", processes, task="unshared", keys=FEW_KEYS)
    few, many = (
        Entry("djbus", processes, task="shared", keys=keys)
        for keys in (FEW_KEYS, jobs // JOBS_OF_EACH)
    )
    free = plan.measure([plain, few, many], partial(measure, jobs, False))
    held = plan.measure([few, many], partial(measure, jobs, True))
    rate, memory = median_rate(free[plain]), _memory(free[plain])
    rows, targets = [["no key", f"{rate:,.0f}", "100%", f"{memory:.0f}"]], []
    for entry, share in zip((few, many), SHARES, strict=True):
        for drains, suffix in ((free[entry], ""), (held[entry], ", snapshot held")):
            case, kept = f"{entry.keys:,} keys{suffix}", median_rate(drains) / rate
            cells = f"{median_rate(drains):,.0f}", f"{kept:.0%}", f"{_memory(drains):.0f}"
            rows.append([case, *cells])
            wanted = f"{share:.0%} of the plain rate"
            targets.append(Target(f"drain over {case}", wanted, f"{kept:.0%}", kept >= share))
    growth = _memory(free[many]) / _memory(free[few])
    name, wanted = f"memory over {many.keys:,} keys", f"under {MOST_GROWTH}x that over {few.keys:,}"
    targets.append(Target(name, wanted, f"{growth:.2f}x", growth < MOST_GROWTH))
    columns = ["jobs have", "jobs/s", "of the plain rate", "workers' RSS, MiB"]
    title = f"Draining {jobs:,} jobs over fair keys, on {plain.sizing}"
    return Report([Table(title, columns, rows)], targets)


def _memory(drains: list[Drain]) -> float:
    return median(drain.worker_memory.rss for drain in drains if drain.worker_memory) / 2**20
