"""Figures over time, from the rollups."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from djbus.insight.base import inputs, moments
from djbus.insight.base.snapshot import Snapshot
from djbus.store.arrays import texts

OUTCOMES = ("succeeded", "failed", "dead", "dropped")
PERCENTILES = (50, 95, 99)
_TOP = 10


class Window(NamedTuple):
    # The seconds that each rollup covers, and the seconds that each point of a chart covers.
    span: int
    step: int
    points: int


WINDOWS = {
    "1h": Window(60, 60, 60),
    "6h": Window(60, 360, 60),
    "24h": Window(3600, 3600, 24),
    "7d": Window(3600, 10_800, 56),
    "30d": Window(3600, 43_200, 60),
}
_RECENT = Window(60, 60, 30)

_START = "SELECT date_bin(%s * interval '1 s', clock_timestamp(), 'epoch') - %s * interval '1 s'"
POINT = "floor(date_part('epoch', r.start - %(start)s) / %(step)s)::integer"
WITHIN = "r.span = %(span)s AND r.start >= %(start)s"
_SUMS = "sum(r.succeeded)::bigint, sum(r.failed)::bigint, sum(r.dead)::bigint"
_OUTCOMES = f"""
    SELECT {POINT}, {_SUMS}, sum(r.dropped)::bigint FROM djbus_rollup r WHERE {WITHIN} GROUP BY 1
"""
_TASKS = f"""
    SELECT r.task, {_SUMS}, sum(r.run_seconds) / nullif(sum(r.timed_runs), 0), max(r.longest_run)
    FROM djbus_rollup r WHERE {WITHIN} GROUP BY r.task
"""
_SERIES = f"""
    SELECT {POINT}, r.kind, r.bucket, sum(r.value)::bigint, max(r.value) FROM djbus_series r
    WHERE {WITHIN} GROUP BY 1, 2, 3
"""
# Release 0.1.0 kept no peaks. For its hours there are the minutes, for two days, and then the mean.
_PEAK = """
    SELECT max(attempts)::float8 FROM (
        SELECT sum(r.succeeded + r.failed + r.dead) AS attempts FROM djbus_rollup r
        WHERE r.span = 60 AND r.start >= %(start)s AND r.start < %(until)s GROUP BY r.start
    ) minutes
"""
_RELEASES = """
    SELECT r.at, r.revision, r.withdrawn FROM djbus_release r
    WHERE r.at >= %(start)s ORDER BY r.id DESC LIMIT 50
"""
_ATTEMPTS = f"""
    SELECT r.queue, {POINT}, sum(r.succeeded + r.failed + r.dead)::bigint FROM djbus_rollup r
    WHERE {WITHIN} AND r.queue = ANY (%(queues)s::text[]) GROUP BY 1, 2
"""


class TaskFigures(NamedTuple):
    task: str
    succeeded: int
    failed: int
    dead: int
    mean_run: float | None
    longest_run: float

    @property
    def attempts(self) -> int:
        return self.succeeded + self.failures

    @property
    def failures(self) -> int:
        return self.failed + self.dead


class Timings(NamedTuple):
    # Seconds, by percentile: at each point, and over the whole window.
    points: Mapping[int, Sequence[float | None]]
    overall: Mapping[int, float | None]


class Change(NamedTuple):
    """A row of `Release`."""

    at: datetime
    revision: str
    withdrawn: str | None


@dataclass(frozen=True)
class Timeline:
    window: Window
    starts: Sequence[datetime]
    outcomes: Mapping[str, Sequence[int]]
    releases: Sequence[Change]


@dataclass(frozen=True)
class Figures(Timeline):
    # The most attempts that ended in one minute, however long a point of the window is.
    peak: float
    run: Timings
    wait: Timings
    depth: Sequence[int | None]
    slowest: Sequence[TaskFigures]
    most_failing: Sequence[TaskFigures]


def period_named(typed: object) -> str:
    """Read the name of a window, in any spelling of its length."""
    by_length = {moments.span(one): one for one in WINDOWS}
    return inputs.choice("period", by_length.get(moments.span(str(typed)), typed), WINDOWS)


def bounds_of(snapshot: Snapshot, window: Window) -> Any:
    [(start,)] = snapshot.rows(_START, [window.step, window.step * (window.points - 1)])
    return {"start": start, "step": window.step, "span": window.span}


def starts_of(bounds: Any, window: Window) -> list[datetime]:
    return [bounds["start"] + timedelta(seconds=window.step * n) for n in range(window.points)]


def releases(snapshot: Snapshot, bounds: Any) -> list[Change]:
    return [Change(*row) for row in reversed(snapshot.rows(_RELEASES, bounds))]


def by_task(snapshot: Snapshot, window: Window) -> list[TaskFigures]:
    with snapshot.planner_free():
        return [TaskFigures(*row) for row in snapshot.rows(_TASKS, bounds_of(snapshot, window))]


def figures(snapshot: Snapshot, window: Window) -> Figures:
    bounds, points = bounds_of(snapshot, window), range(window.points)
    with snapshot.planner_free():
        sums = {point: rest for point, *rest in snapshot.rows(_OUTCOMES, bounds)}
        tasks = [TaskFigures(*row) for row in snapshot.rows(_TASKS, bounds)]
        series = snapshot.rows(_SERIES, bounds)
        peaks = {point: most for point, kind, _, _, most in series if kind == "peak"}
        covered = min(peaks, default=window.points) + 1
        until = bounds["start"] + timedelta(seconds=window.step * covered)
        [(busiest,)] = snapshot.rows(_PEAK, bounds | {"until": until})
    means = [0, *(sum(counts[:3]) * 60 / window.step for counts in sums.values())]
    depth = {point: most for point, kind, _, _, most in series if kind == "depth"}
    timed = [task for task in tasks if task.mean_run is not None]
    failing = [task for task in tasks if task.failures]
    return Figures(
        window=window,
        starts=starts_of(bounds, window),
        outcomes={
            outcome: [sums[point][column] if point in sums else 0 for point in points]
            for column, outcome in enumerate(OUTCOMES)
        },
        run=_timings([row for row in series if row[1] == "run"], points),
        wait=_timings([row for row in series if row[1] == "wait"], points),
        depth=[depth.get(point) for point in points],
        releases=releases(snapshot, bounds),
        peak=max(busiest or 0, *peaks.values(), *means),
        slowest=sorted(timed, key=lambda task: -(task.mean_run or 0))[:_TOP],
        most_failing=sorted(failing, key=lambda task: -task.failures)[:_TOP],
    )


def _timings(rows: Iterable[tuple[Any, ...]], points: range) -> Timings:
    histograms: dict[int, Counter[int]] = {point: Counter() for point in points}
    overall: Counter[int] = Counter()
    for point, _, bucket, jobs, _ in rows:
        if point in histograms:
            histograms[point][bucket] += jobs
            overall[bucket] += jobs
    return Timings(
        {rank: [percentile(one, rank) for one in histograms.values()] for rank in PERCENTILES},
        {rank: percentile(overall, rank) for rank in PERCENTILES},
    )


def percentile(histogram: Counter[int], rank: int) -> float | None:
    """Return the middle of the percentile's bucket in seconds, which is within 13% of it."""
    left = histogram.total() * rank / 100
    for bucket in sorted(histogram):
        left -= histogram[bucket]
        if left <= 0:
            return float(2 ** ((bucket + 0.5) / 3) / 1e6)
    return None


def recent_attempts(snapshot: Snapshot, queues: Sequence[str]) -> dict[str, list[int]]:
    """For each queue, count the attempts that ended in each of the last 30 minutes."""
    bounds = {**bounds_of(snapshot, _RECENT), "queues": texts(queues)}
    found = {(queue, point): ended for queue, point, ended in snapshot.rows(_ATTEMPTS, bounds)}
    return {
        queue: [found.get((queue, point), 0) for point in range(_RECENT.points)] for queue in queues
    }
