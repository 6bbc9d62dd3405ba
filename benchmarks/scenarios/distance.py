"""How much of its pace a drain keeps when the database is 1 ms away."""

import time
from functools import partial
from statistics import median

import psycopg

from benchmarks import delay_proxy
from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, milliseconds
from benchmarks.scenarios import drain
from benchmarks.timed_drain import Drain, median_rate, time_drain
from benchmarks.trial import Trial

DELAY = 0.001
SHARE_KEPT = 0.8


def _round_trip(url: str) -> float:
    with psycopg.connect(url, autocommit=True) as connection:
        spans = []
        for _ in range(50):
            began = time.monotonic()
            connection.execute("SELECT")
            spans.append(time.monotonic() - began)
    return median(spans)


def far(jobs: int, trial: Trial) -> tuple[Drain, float]:
    """The drain, and the time that the proxy really adds to a round trip."""
    trial.fill(jobs)
    direct = trial.contender.url
    with delay_proxy.running(direct, DELAY) as url:
        if (added := _round_trip(url) - _round_trip(direct)) < DELAY:
            raise TrialError(f"The proxy adds only {milliseconds(added)}.")
        trial.contender.send_workers_to(url)
        return time_drain(trial, jobs), added


def run(plan: Plan) -> Report:
    jobs = plan.size(drain.JOBS)
    rows, targets = [], []
    for processes in plan.processes:
        entries = [Entry("djbus", processes), Entry("pgqueuer", processes, batch_size=500)]
        near, distant = plan.compare(entries, partial(drain.measure, jobs), partial(far, jobs))
        for entry, trials in distant.items():
            local, rate = median_rate(near[entry]), median_rate([one for one, _ in trials])
            added, kept = milliseconds(median(span for _, span in trials)), rate / local
            cells = [f"{local:,.0f}", f"{rate:,.0f}", added, f"{kept:.0%}"]
            rows.append([entry.label, str(processes), *cells])
            if entry.name == "djbus":
                name, wanted = f"1 ms away, {entry.sizing}", f"{SHARE_KEPT:.0%} of the local rate"
                targets.append(Target(name, wanted, f"{kept:.0%}", kept >= SHARE_KEPT))
    columns = ["contender", "processes", "local, jobs/s", "by proxy, jobs/s", "added", "kept"]
    return Report([Table("A database that is further away", columns, rows)], targets)
