"""Jobs that do something: an ORM read and write, or 20 ms of waiting, eight at a time."""

from collections.abc import Iterator
from functools import partial

from benchmarks import contenders, work
from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target
from benchmarks.timed_drain import Drain, median_rate, rate_ratio, time_drain
from benchmarks.trial import Trial

AT_ONCE = 8
PROCESSES = 2
JOBS = {"orm": 10_000, "wait": 3_000}
# For the peers that could not do more in half a minute.
FEWER = {"django-tasks-db": 2_500, "dj-queue": 3_000, "procrastinate": 4_000, "celery": 6_000}
WORK = {"orm": "an ORM read and write", "wait": f"{work.WAIT * 1000:g} ms of waiting"}
BATCH_SIZES = (10, 100)
BARE = "bare-loop"
SHARE_OF_BARE = 0.85


def measure(plan: Plan, trial: Trial) -> Drain:
    entry = trial.contender.entry
    jobs = min(JOBS[entry.task], FEWER.get(entry.name, JOBS[entry.task]))
    return drain_with_accounts(trial, plan.size(jobs))


def drain_with_accounts(trial: Trial, jobs: int) -> Drain:
    entry, database = trial.contender.entry, trial.contender.database
    database.execute("CREATE TABLE account (id integer PRIMARY KEY, name text, balance integer)")
    database.execute("INSERT INTO account SELECT n, n, 0 FROM generate_series(0, %s) n", [jobs])
    trial.fill(jobs)
    drain = time_drain(trial, jobs)
    [(written,)] = database.execute("SELECT count(*) FROM account WHERE balance = 1")
    if entry.task == "orm" and written != jobs:
        raise TrialError(f"{jobs:,} jobs ran, but {written:,} accounts were written once.")
    return drain


def _entries(name: str, task: str) -> list[Entry]:
    if not contenders.load(name).has_threads:
        return [Entry(name, AT_ONCE, task=task)]
    sizes = BATCH_SIZES if name == "pgqueuer" else [None]
    return [Entry(name, PROCESSES, AT_ONCE // PROCESSES, size, task=task) for size in sizes]


def _targets(title: str, ours: list[Drain], results: dict[Entry, list[Drain]]) -> Iterator[Target]:
    if peers := [entry for entry in results if entry.name not in ("djbus", BARE)]:
        best = max(peers, key=lambda entry: median_rate(results[entry]))
        ratio = rate_ratio(ours, results[best])
        yield Target(title, "ahead of every peer", f"{ratio} {best.label}", ratio.median > 1)
    for entry, drains in results.items():
        if entry.name == BARE:
            ratio = rate_ratio(ours, drains)
            wanted = f"{SHARE_OF_BARE}x a bare loop"
            yield Target(title, wanted, str(ratio), ratio.median >= SHARE_OF_BARE)


def _compare(task: str, plan: Plan) -> Report:
    entries = [entry for name in plan.contenders for entry in _entries(name, task)]
    results = plan.measure(entries, partial(measure, plan))
    ours = next((drains for entry, drains in results.items() if entry.name == "djbus"), None)
    rows = [
        [
            entry.label,
            f"{entry.processes} x {entry.threads or 1}",
            f"{drains[0].jobs:,}",
            f"{median_rate(drains):,.0f}",
            str(rate_ratio(ours, drains)) if ours else "",
        ]
        for entry, drains in results.items()
    ]
    columns = ["contender", "processes x threads", "jobs", "jobs/s", "djbus's rate against it"]
    table = Table(f"Jobs with {WORK[task]}, {AT_ONCE} at a time", columns, rows)
    return Report([table], list(_targets(WORK[task], ours, results)) if ours else [])


PARTS = {task: partial(_compare, task) for task in WORK}


def run(plan: Plan) -> Report:
    return plan.run_parts(PARTS)
