"""Jobs that do something: an ORM read and write, or 20 ms of waiting, eight at a time."""

from functools import partial

from benchmarks import contenders, work
from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, times
from benchmarks.timed_drain import Drain, median_rate, time_drain
from benchmarks.trial import Trial

AT_ONCE = 8
PROCESSES = 2
JOBS = {"orm": 10_000, "wait": 3_000}
# For the peers that could not do more in half a minute.
FEWER = {"django-tasks-db": 2_500, "dj-queue": 3_000, "procrastinate": 4_000, "celery": 6_000}
WORK = {"orm": "an ORM read and write", "wait": f"{work.WAIT * 1000:g} ms of waiting"}
BATCH_SIZES = (10, 100)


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


def run(plan: Plan) -> Report:
    rows, targets = [], []
    for task, title in WORK.items():
        entries = [entry for name in plan.contenders for entry in _entries(name, task)]
        results = plan.measure(entries, partial(measure, plan))
        rates = {entry: median_rate(drains) for entry, drains in results.items()}
        ours = next((rate for entry, rate in rates.items() if entry.name == "djbus"), None)
        for entry, rate in rates.items():
            who = [entry.label, f"{entry.processes} x {entry.threads or 1}"]
            rows.append([*who, f"{results[entry][0].jobs:,}", f"{rate:,.0f}", times(ours, rate)])
        peers = [entry for entry in rates if entry.name != "djbus"]
        if ours and (best := max(peers, key=rates.__getitem__, default=None)):
            measured = f"{times(ours, rates[best])} {best.label}"
            targets.append(Target(title, "ahead of every peer", measured, ours > rates[best]))
    columns = ["contender", "processes x threads", "jobs", "jobs/s", "djbus's rate against it"]
    return Report([Table(f"Realistic jobs, {AT_ONCE} at a time", columns, rows)], targets)
