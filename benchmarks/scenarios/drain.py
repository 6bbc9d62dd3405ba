"""How fast workers empty a full queue, and in how much memory."""

from dataclasses import replace
from functools import partial
from statistics import median

from benchmarks import bare_sql, chart
from benchmarks.contenders.base import Entry
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, times
from benchmarks.timed_drain import Drain, median_rate, rate_ratio, time_drain
from benchmarks.trial import Trial
from benchmarks.workers import Memory

JOBS = 100_000
TIMES_PGQUEUER = 2.5
TIMES_DJANGO_BACKEND = 30
DJANGO_BACKENDS = ("dj-queue", "django-tasks-db")
SHARE_OF_SQL = 0.8


def measure(jobs: int, trial: Trial) -> Drain:
    jobs = max(20, round(jobs * trial.contender.drain_share))
    trial.fill(jobs)
    return time_drain(trial, jobs)


def _measure_entry(jobs: int, trial: Trial) -> Drain:
    if trial.contender.entry.sql_alone:
        return Drain(jobs, bare_sql.rate(jobs, trial), None, None, cut_short=False)
    return measure(jobs, trial)


def run(plan: Plan) -> Report:
    rows, memory_rows, targets, panels = [], [], [], {}
    for processes in plan.processes:
        results, bare = _drains(plan, processes)
        rates = {entry: median_rate(drains) for entry, drains in results.items()}
        ours = rates.get(own := Entry("djbus", processes))
        best = _best_pgqueuer(results)
        bests = panels[f"Jobs a second, {own.sizing}"] = {}
        for entry, drains in results.items():
            cells = [entry.label + (" (its best)" if entry == best else ""), str(processes)]
            rate = rates[entry]
            rows.append([*cells, f"{drains[0].jobs:,}", f"{rate:,.0f}", times(ours, rate)])
            if entry == best or entry.name != "pgqueuer":
                bests[entry.name] = rate
                workers = _sizes([drain.worker_memory for drain in drains])
                memory_rows.append([*cells, workers, _sizes([d.total_memory for d in drains])])
        if bare:
            cells = ["djbus's SQL alone", str(processes), f"{plan.size(JOBS):,}"]
            rows.append([*cells, f"{median_rate(bare):,.0f}", times(ours, median_rate(bare))])
            targets += _targets(own, results, bare)
    who = ["contender", "processes"]
    memory_columns = [*who, "workers, RSS / PSS", "with supervisors and the rest, RSS / PSS"]
    tables = [
        Table("Drain", [*who, "jobs", "jobs/s", "djbus's rate against it"], rows),
        Table("Memory halfway through the drain, in MiB", memory_columns, memory_rows),
    ]
    return Report(tables, targets, chart.svg(panels))


def _targets(
    own: Entry, results: dict[Entry, list[Drain]], bare: list[Drain] | None
) -> list[Target]:
    def best_of(*names: str) -> list[Drain] | None:
        chosen = [drains for entry, drains in results.items() if entry.name in names]
        return max(chosen, key=median_rate, default=None)

    marks = [
        (TIMES_PGQUEUER, "pgqueuer's best", best_of("pgqueuer")),
        (TIMES_DJANGO_BACKEND, "the best Django backend", best_of(*DJANGO_BACKENDS)),
        (SHARE_OF_SQL, "the SQL alone", bare),
    ]
    return [
        Target(f"drain, {own.sizing}", f"{factor}x {whose}", str(ratio), ratio.median >= factor)
        for factor, whose, theirs in marks
        if theirs and (ratio := rate_ratio(results[own], theirs))
    ]


def _drains(plan: Plan, processes: int) -> tuple[dict[Entry, list[Drain]], list[Drain] | None]:
    """Each entry's drains, and those of djbus's SQL alone."""
    jobs = plan.size(JOBS)
    drain, alone = partial(_measure_entry, jobs), Entry("djbus", processes, sql_alone=True)
    entries = [
        Entry(name, processes, batch_size=batch_size)
        for name in plan.contenders
        for batch_size in (plan.batch_sizes if name == "pgqueuer" else [None])
    ]
    results = plan.measure([alone, *entries], drain)
    bare = results.pop(alone, None)
    # On a pool, pgqueuer's claims and completions overlap, which pays only with cores to spare.
    if plan.try_pool and (best := _best_pgqueuer(results)):
        results |= plan.measure([replace(best, pooled=True)], drain)
    ordered = sorted(results.items(), key=lambda item: plan.contenders.index(item[0].name))
    return dict(ordered), bare


def _best_pgqueuer(results: dict[Entry, list[Drain]]) -> Entry | None:
    entries = [entry for entry in results if entry.name == "pgqueuer"]
    return max(entries, key=lambda entry: median_rate(results[entry]), default=None)


def _sizes(readings: list[Memory]) -> str:
    columns = [reading.rss for reading in readings], [reading.pss for reading in readings]
    return " / ".join("?" if None in sizes else f"{median(sizes) / 2**20:.0f}" for sizes in columns)
