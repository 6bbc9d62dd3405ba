"""What grows with the fleet: many hosts of two workers on one database, beside one such host."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from statistics import median

from benchmarks.contenders.base import Entry
from benchmarks.plan import Plan
from benchmarks.report import Ratio, Report, Table, Target
from benchmarks.scenarios.fleet.loads import CLIENTS, Load, Result, Sizes, measure

# This spans one heartbeat of each host.
IDLE_SECONDS = 5
TRICKLE = 80
EACH_CLIENT = 30
SLOW_A_HOST = 120
BACKLOG = 100_000
MOST_GROWTH = 2

# The routines that a scheduler calls as time passes, one for each duty.
_DUTIES = (
    "keep_sequences", "orphaned_jobs", "expire", "promote", "wake_waiters", "run_followups",
    "recheck_dependants", "sweep_steps", "sweep_logs", "reconcile", "recurring_due", "deploy_gate",
    "prune_jobs", "discard_dead", "stream_place", "roll_up", "prune_statistics", "track_vacuum_lag",
)  # fmt: skip


def _microseconds(result: Result, load: Load) -> float:
    """PostgreSQL's time for each job, less what the idle fleet takes in as long."""
    idle = result.idle.server / result.idle.seconds * load.usage.seconds
    return (load.usage.server - idle) * 1e6 / load.jobs


def _calls(result: Result, *routines: str) -> float:
    """The calls for each job of the trickle, less those that the idle fleet makes in as long."""
    idle, (jobs, usage) = result.idle, (result.trickle.jobs, result.trickle.usage)
    anyway = sum(idle.calls[one] for one in routines) / idle.seconds * usage.seconds
    return max(sum(usage.calls[one] for one in routines) - anyway, 0) / jobs


def _idle_rate(result: Result, *routines: str) -> float:
    return sum(result.idle.calls[one] for one in routines) / result.idle.seconds


def _delay(result: Result, share: float) -> float:
    return result.delays[math.ceil(share * len(result.delays)) - 1] * 1000


_IDLE_TIME = "idle: PostgreSQL, % of a core"
_IDLE_QUERIES = "idle: queries/s"
_TRICKLE_TIME = "trickle: PostgreSQL, us a job"
_BACKLOG_TIME = "backlog of no-ops: PostgreSQL, us a job"
_SLOW_TIME = "backlog of 200 ms jobs: PostgreSQL, us a job"
_FIGURES: dict[str, Callable[[Result], float]] = {
    _IDLE_TIME: lambda one: one.idle.server / one.idle.seconds * 100,
    _IDLE_QUERIES: lambda one: _idle_rate(one, "transactions"),
    "idle: schedulers' duties/s": lambda one: _idle_rate(one, *_DUTIES),
    _TRICKLE_TIME: lambda one: _microseconds(one, one.trickle),
    "trickle: empty claims a job": lambda one: max(_calls(one, "claim") - 1, 0),
    "trickle: surveys a job": lambda one: _calls(one, "survey"),
    "trickle: schedulers' duties a job": lambda one: _calls(one, *_DUTIES),
    "trickle: enqueue to start, median, ms": lambda one: _delay(one, 0.5),
    "trickle: enqueue to start, p95, ms": lambda one: _delay(one, 0.95),
    _SLOW_TIME: lambda one: _microseconds(one, one.slow),
    "backlog of 200 ms jobs: jobs/s": lambda one: one.slow.jobs / one.slow.usage.seconds,
    "backlog of 200 ms jobs: waiting for a lock": lambda one: one.slow.usage.lock_waits,
    _BACKLOG_TIME: lambda one: _microseconds(one, one.backlog),
    "backlog of no-ops: jobs/s": lambda one: one.backlog.jobs / one.backlog.usage.seconds,
    "backlog of no-ops: waiting for a lock": lambda one: one.backlog.usage.lock_waits,
    f"{CLIENTS} clients: enqueues/s": lambda one: one.crowd_rate,
    f"{CLIENTS} clients: PostgreSQL, us a job": lambda one: _microseconds(one, one.crowd),
    f"{CLIENTS} clients: sessions waiting to notify": lambda one: one.crowd.usage.notify_waits,
    f"{CLIENTS} clients: waiting for another lock": lambda one: one.crowd.usage.lock_waits,
}


def _medians(results: list[Result]) -> Mapping[str, float]:
    return {name: median(map(figure, results)) for name, figure in _FIGURES.items()}


def _number(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.1f}"


def _compare(pooled: bool, plan: Plan) -> Report:
    entry, route = Entry("djbus", 2), "through PgBouncer" if pooled else "direct"
    seconds = max(IDLE_SECONDS * plan.scale, 2)
    sizes = Sizes(seconds, *map(plan.size, (TRICKLE, EACH_CLIENT, SLOW_A_HOST, BACKLOG)))
    fleets = (partial(measure, hosts, pooled, sizes) for hosts in (1, plan.hosts))
    results = plan.compare([entry], *fleets)
    if not all(results):
        return Report([])
    one, many = (_medians(result[entry]) for result in results)
    rows = [[name, _number(one[name]), _number(many[name])] for name in _FIGURES]
    table = Table(f"A fleet, {route}", ["", "1 host", f"{plan.hosts} hosts"], rows)
    limits = dict.fromkeys((_TRICKLE_TIME, _SLOW_TIME, _BACKLOG_TIME), MOST_GROWTH)
    limits |= dict.fromkeys((_IDLE_TIME, _IDLE_QUERIES), plan.hosts)
    targets = [
        Target(
            f"{plan.hosts} hosts, {route}; {name}",
            f"at most {most} times one host's",
            str(ratio),
            ratio.median <= most,
        )
        for name, most in limits.items()
        for ratio in [Ratio.of(*(map(_FIGURES[name], side[entry]) for side in reversed(results)))]
    ]
    return Report([table], targets)


PARTS = {"direct": partial(_compare, False), "pooled": partial(_compare, True)}


def run(plan: Plan) -> Report:
    return plan.run_parts(PARTS)
