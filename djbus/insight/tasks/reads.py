"""Every task that is declared or has run, with its figures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from djbus.insight.base.snapshot import Snapshot
from djbus.insight.statistics import reads as statistics
from djbus.insight.statistics.reads import TaskFigures, Timeline, Window
from djbus.tasks import catalogue, registry

_DECLARED = f"""
    SELECT d.key, d.definition::json FROM djbus_declaration d
    WHERE d.kind = '{catalogue.KIND}' AND d.in_force
"""
_POINTS = f"""
    SELECT {statistics.POINT}, sum(r.succeeded)::bigint, sum(r.failed)::bigint,
        sum(r.dead)::bigint, sum(r.dropped)::bigint, sum(r.timed_runs)::bigint, sum(r.run_seconds),
        max(r.longest_run)
    FROM djbus_rollup r WHERE {statistics.WITHIN} AND r.task = %(task)s GROUP BY 1
"""


class TaskView(NamedTuple):
    path: str
    # See `tasks/catalogue.py`. It is empty for a task that no running code declares.
    definition: Mapping[str, Any]
    figures: TaskFigures

    @property
    def queue(self) -> str | None:
        return self.definition.get("queue_name")

    @property
    def options(self) -> dict[str, str]:
        return dict(self.definition.get("options", ()))

    @property
    def failure_rate(self) -> float | None:
        return self.figures.failures / self.figures.attempts if self.figures.attempts else None

    @property
    def longest_run(self) -> float | None:
        return None if self.figures.mean_run is None else self.figures.longest_run


# Text is sorted from A to Z and figures from the greatest, unless that is reversed.
ORDERS: dict[str, Callable[[TaskView], Any]] = {
    "task": lambda task: task.path.casefold(),
    "queue": lambda task: task.queue,
    "attempts": lambda task: task.figures.attempts,
    "failures": lambda task: task.failure_rate,
    "mean": lambda task: task.figures.mean_run,
    "longest": lambda task: task.longest_run,
}


@dataclass(frozen=True)
class History(Timeline):
    total: TaskFigures
    mean_runs: Sequence[float | None]
    longest_runs: Sequence[float | None]


def declared(snapshot: Snapshot) -> dict[str, Mapping[str, Any]]:
    """What `runbus` declared. Until one has, the tasks that this process has imported."""
    if rows := snapshot.rows(_DECLARED):
        return dict(rows)
    return {one.key: one.definition for one in catalogue.declarations(registry.declared())}


def everything(snapshot: Snapshot, window: Window, search: str = "") -> list[TaskView]:
    definitions = declared(snapshot)
    figures = {one.task: one for one in statistics.by_task(snapshot, window)}
    return [
        TaskView(
            path,
            definitions.get(path, {}),
            figures.get(path) or TaskFigures(path, 0, 0, 0, None, 0),
        )
        for path in sorted({*definitions, *figures})
        if search.casefold() in path.casefold()
        # Those of djbus's own tasks that a project does not use would only puzzle it.
        and (path in figures or not path.startswith("djbus."))
    ]


def is_descending(order: str, *, reverse: bool) -> bool:
    return (order not in ("task", "queue")) != reverse


def in_order(tasks: Sequence[TaskView], order: str, *, reverse: bool) -> list[TaskView]:
    """Tasks that have no such figure come last either way."""
    key = ORDERS[order]
    known = (task for task in tasks if key(task) is not None)
    ranked = sorted(known, key=key, reverse=is_descending(order, reverse=reverse))
    return ranked + [task for task in tasks if key(task) is None]


def history(snapshot: Snapshot, path: str, window: Window) -> History:
    bounds = statistics.bounds_of(snapshot, window)
    with snapshot.planner_free():
        found = {point: rest for point, *rest in snapshot.rows(_POINTS, bounds | {"task": path})}
    rows = [found.get(point, [0] * 7) for point in range(window.points)]
    *counts, timed, seconds, longest = zip(*rows, strict=True)
    succeeded, failed, dead, _dropped = map(sum, counts)
    mean = sum(seconds) / sum(timed) if any(timed) else None
    return History(
        window=window,
        starts=statistics.starts_of(bounds, window),
        outcomes=dict(zip(statistics.OUTCOMES, counts, strict=True)),
        releases=statistics.releases(snapshot, bounds),
        total=TaskFigures(path, succeeded, failed, dead, mean, max(longest)),
        mean_runs=[took / n if n else None for took, n in zip(seconds, timed, strict=True)],
        longest_runs=[took if n else None for took, n in zip(longest, timed, strict=True)],
    )
