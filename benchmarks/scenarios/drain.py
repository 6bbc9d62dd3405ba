"""How fast workers empty a full queue, and in how much memory."""

from dataclasses import replace
from functools import partial
from statistics import median

from benchmarks.contenders.base import Entry
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, times
from benchmarks.timed_drain import Drain, median_rate, time_drain
from benchmarks.trial import Trial
from benchmarks.workers import Memory

JOBS = 100_000
TIMES_PGQUEUER = 1.5


def measure(jobs: int, trial: Trial) -> Drain:
    jobs = max(20, round(jobs * trial.contender.drain_share))
    trial.fill(jobs)
    return time_drain(trial, jobs)


def run(plan: Plan) -> Report:
    rows, memory_rows, targets = [], [], []
    for processes in plan.processes:
        results = _drains(plan, processes)
        rates = {entry: median_rate(drains) for entry, drains in results.items()}
        ours = rates.get(Entry("djbus", processes))
        best = _best_pgqueuer(results)
        for entry, drains in results.items():
            cells = [entry.label + (" (its best)" if entry == best else ""), str(processes)]
            rate = rates[entry]
            rows.append([*cells, f"{drains[0].jobs:,}", f"{rate:,.0f}", times(ours, rate)])
            if entry == best or entry.name != "pgqueuer":
                workers = _sizes([drain.worker_memory for drain in drains])
                memory_rows.append([*cells, workers, _sizes([d.total_memory for d in drains])])
        if ours and best:
            targets.append(
                Target(
                    f"drain, {best.sizing}",
                    f"{TIMES_PGQUEUER}x pgqueuer's best",
                    f"{times(ours, rates[best])} {best.label}",
                    ours >= TIMES_PGQUEUER * rates[best],
                )
            )
    who = ["contender", "processes"]
    memory_columns = [*who, "workers, RSS / PSS", "with supervisors and the rest, RSS / PSS"]
    tables = [
        Table("Drain", [*who, "jobs", "jobs/s", "djbus's rate against it"], rows),
        Table("Memory halfway through the drain, in MiB", memory_columns, memory_rows),
    ]
    return Report(tables, targets)


def _drains(plan: Plan, processes: int) -> dict[Entry, list[Drain]]:
    drain = partial(measure, plan.size(JOBS))
    entries = [
        Entry(name, processes, batch_size=batch_size)
        for name in plan.contenders
        for batch_size in (plan.batch_sizes if name == "pgqueuer" else [None])
    ]
    results = plan.measure(entries, drain)
    # On a pool, pgqueuer's claims and completions overlap, which pays only with cores to spare.
    if plan.try_pool and (best := _best_pgqueuer(results)):
        results |= plan.measure([replace(best, pooled=True)], drain)
    return dict(sorted(results.items(), key=lambda item: plan.contenders.index(item[0].name)))


def _best_pgqueuer(results: dict[Entry, list[Drain]]) -> Entry | None:
    entries = [entry for entry in results if entry.name == "pgqueuer"]
    return max(entries, key=lambda entry: median_rate(results[entry]), default=None)


def _sizes(readings: list[Memory]) -> str:
    columns = [reading.rss for reading in readings], [reading.pss for reading in readings]
    return " / ".join("?" if None in sizes else f"{median(sizes) / 2**20:.0f}" for sizes in columns)
