"""Whether a million jobs that sleep or wait for an event slow a drain, or keep a fleet busy."""

from functools import partial
from statistics import median
from typing import NamedTuple

from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, milliseconds
from benchmarks.scenarios import drain, idle
from benchmarks.scenarios.steps.resume import send
from benchmarks.trial import Trial

JOBS = 200_000
MANY = 1_000_000
WOKEN = 30
IDLE_SECONDS = 15
SHARE = 0.9
# The number of the two jobs that are copied. It is replaced wherever their rows have it.
MARK = 987_654_321
# For each table, the column that has the job's id.
_KEYS = {"djbus_job": "id", "djbus_step": "job_id", "djbus_eventwait": "job_id"}
_COLUMNS = """
    SELECT attname, format_type(atttypid, NULL) FROM pg_attribute
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
"""
_SUSPENDED = "SELECT count(*) FROM djbus_job WHERE cause IN ('sleeping', 'waiting_for_event')"


class Figures(NamedTuple):
    rate: float
    resume: float
    runbus: float
    sessions: float
    queries: float


def suspend(count: int, first: int, trial: Trial) -> None:
    """Leave `count` jobs waiting, numbered from `first`: a receiver, a sleeper, and so on.

    A worker suspends one of each, and their rows are copied, since running all would take minutes.
    """
    contender, database = trial.contender, trial.contender.database
    originals = [
        contender.tasks.receiver.enqueue(MARK).id,
        contender.tasks.sleeper.enqueue(MARK).id,
    ]
    with trial.workers() as workers:
        workers.wait(lambda: _suspended(trial) == 2, "two jobs to be suspended")
    [(base,)] = database.execute("SELECT nextval('djbus_job_id_seq')")
    database.execute("SELECT setval('djbus_job_id_seq', %s)", [base + count])
    for table, key in _KEYS.items():
        values = {
            f'"{name}"': _copy_of(f'o."{name}"', kind, first)
            for name, kind in database.execute(_COLUMNS, [table])
        } | {f'"{key}"': f"{base} + n"}
        database.execute(f"""
            INSERT INTO {table} ({", ".join(values)}) SELECT {", ".join(values.values())}
            FROM generate_series(0, {count - 1}) n
            JOIN (SELECT * FROM {table} OFFSET 0) o
                ON o.{key} = (ARRAY[{", ".join(originals)}])[n % 2 + 1]
        """)
        database.execute(f"DELETE FROM {table} WHERE {key} < {base}")
        database.execute(f"VACUUM {table}")
    contender.disregard_waiting()


def _copy_of(column: str, kind: str, first: int) -> str:
    """Receivers get the numbers from `first`, and no two copies have the same times."""
    if kind in ("text", "character varying", "jsonb"):
        return f"replace({column}::text, '{MARK}', ({first} + n / 2)::text)::{kind}"
    return f"{column} - n * interval '1 ms'" if kind.startswith("timestamp") else column


def _suspended(trial: Trial) -> int:
    [(jobs,)] = trial.contender.database.execute(_SUSPENDED)
    return jobs


def measure(jobs: int, waiting: int, seconds: float, trial: Trial) -> Figures:
    contender = trial.contender
    suspend(waiting, jobs, trial)
    rate = drain.measure(jobs, trial).rate
    # Autovacuum would otherwise clear up after the drain while the fleet is idle.
    contender.database.execute("VACUUM djbus_job, djbus_finishedjob")
    with trial.workers() as workers:
        sent_at = {
            number: send(trial, workers, number, partial(contender.publish, number))
            for number in range(jobs, jobs + WOKEN)
        }
        trial.await_stored(workers)
        load = idle.load(seconds, trial, workers)
    woken = trial.verified_starts(jobs + WOKEN)[jobs:]
    if (left := _suspended(trial)) != waiting - WOKEN:
        raise TrialError(f"{left:,} jobs still wait, where {waiting - WOKEN:,} should.")
    return Figures(rate, median(start.time - sent_at[start.number] for start in woken), *load)


def run(plan: Plan) -> Report:
    if "djbus" not in plan.contenders:
        return Report([])
    entry, seconds = Entry("djbus", max(plan.processes)), max(IDLE_SECONDS * plan.scale, 5)
    counts = [2 * WOKEN, max(plan.size(MANY), 2 * WOKEN)]
    measures = (partial(measure, plan.size(JOBS), count, seconds) for count in counts)
    few, many = (
        Figures(*map(median, zip(*result[entry], strict=True)))
        for result in plan.compare([entry], *measures)
    )
    rows = [
        [f"{count:,}", f"{one.rate:,.0f}", milliseconds(one.resume), f"{one.runbus:.2%}",
         f"{one.sessions:.2%}", f"{one.queries:.1f}"]
        for count, one in zip(counts, (few, many), strict=True)
    ]  # fmt: skip
    columns = ["waiting jobs", "drain, jobs/s", "publish to resume", "idle runbus, of a core"]
    columns += ["its sessions, of a core", "idle queries/s"]
    kept, beside = many.rate / few.rate, f"beside {counts[1]:,} waiting jobs"
    added = many.runbus + many.sessions - few.runbus - few.sessions
    most = idle.MOST_OF_A_CORE
    targets = [
        Target(f"drain {beside}", f"{SHARE:.0%} of the plain rate", f"{kept:.0%}", kept >= SHARE),
        Target(f"idle {beside}", f"under {most:.0%} of a core more", f"{added:+.2%}", added < most),
    ]
    return Report([Table(f"Sleeping and waiting jobs, {entry.sizing}", columns, rows)], targets)
