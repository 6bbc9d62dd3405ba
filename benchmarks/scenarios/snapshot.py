"""How much of its pace a drain keeps while a long transaction stops vacuum."""

from contextlib import nullcontext
from functools import partial

from benchmarks.contenders.base import Entry
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target
from benchmarks.snapshot_holder import held_snapshot
from benchmarks.timed_drain import Drain, median_rate, time_drain
from benchmarks.trial import Trial

JOBS = 1_000_000
# A queue that slows as dead rows pile up could take many minutes, and the box flatters it.
PEER_TIME_BOX = 10
SHARE_KEPT = 0.9


def measure(jobs: int, held: bool, trial: Trial) -> Drain:
    trial.fill(jobs)
    with held_snapshot(trial.contender.url) if held else nullcontext():
        if trial.contender.entry.name == "djbus":
            return time_drain(trial, jobs)
        return time_drain(trial, jobs, PEER_TIME_BOX)


def run(plan: Plan) -> Report:
    jobs = plan.size(JOBS)
    rows, targets = [], []
    for processes in plan.processes:
        entries = [Entry("djbus", processes), Entry("pgqueuer", processes, batch_size=500)]
        free, held = plan.compare(entries, *(partial(measure, jobs, h) for h in (False, True)))
        for entry in held:
            kept = median_rate(held[entry]) / median_rate(free[entry])
            cells = _cell(free[entry]), _cell(held[entry])
            rows.append([entry.label, str(processes), *cells, f"{kept:.0%}"])
            if entry.name == "djbus":
                name, wanted = f"held snapshot, {entry.sizing}", f"{SHARE_KEPT:.0%} of unhindered"
                targets.append(Target(name, wanted, f"{kept:.1%}", kept >= SHARE_KEPT))
    columns = ["contender", "processes", "unhindered, jobs/s", "snapshot held, jobs/s", "kept"]
    return Report([Table(f"Draining {jobs:,} jobs under a held snapshot", columns, rows)], targets)


def _cell(drains: list[Drain]) -> str:
    cut_short = any(drain.cut_short for drain in drains)
    return f"{median_rate(drains):,.0f}" + (f" (first {PEER_TIME_BOX} s)" if cut_short else "")
