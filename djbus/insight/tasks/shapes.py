"""The JSON of the list of tasks, and of one task."""

from djbus.conf import values
from djbus.exceptions import InvalidOption
from djbus.insight.base import inputs
from djbus.insight.base.paging import Paging
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Count, Moment
from djbus.insight.jobs import seen_names
from djbus.insight.statistics.reads import WINDOWS, period_named
from djbus.insight.tasks import details, reads, revisions
from djbus.insight.tasks.details import RevisionView
from djbus.insight.tasks.reads import TaskView
from djbus.tasks.serialization.errors import cut

_LONGEST_MESSAGE = 600


def page(
    snapshot: Snapshot,
    paging: Paging,
    *,
    period: object,
    search: object,
    sort: object,
    reverse: bool = False,
) -> Shape:
    name, order = period_named(period), inputs.choice("order", sort, reads.ORDERS)
    tasks = reads.everything(snapshot, WINDOWS[name], inputs.search(search))
    shown = paging.cut(reads.in_order(tasks, order, reverse=reverse))
    items = (
        _task(task) | {"reasons": revisions.reasons(snapshot, task.path)} for task in shown.rows
    )
    return {**paging.shape(shown, items, Count.capped(len(tasks))), "period": name}


def one(snapshot: Snapshot, task: object, period: object, *, with_payloads: bool) -> Shape:
    name, path = period_named(period), _meant(snapshot, inputs.search(task))
    if (found := details.read(snapshot, path, WINDOWS[name])) is None:
        raise InvalidOption(f"No task {values.brief(path)} is declared, or has run lately.")
    history = found.history
    errors = [
        {
            "error": group.error_class,
            "attempts": group.attempts,
            "revisions": group.revisions,
            "first_at": Moment(group.first_at, snapshot.now),
            "newest_at": Moment(group.last_at, snapshot.now),
            "newest_job": group.job,
            **({"message": cut(group.message, _LONGEST_MESSAGE)} if with_payloads else {}),
        }
        for group in found.errors.groups
    ]
    return {
        **_task(found.task),
        "period": name,
        "since": history.starts[0],
        "reasons": found.reasons,
        "revisions": [_revision(snapshot, view) for view in found.revisions],
        "errors": errors,
        "errors_left_out": found.errors.more_groups,
        "series": {
            "step_seconds": history.window.step,
            **history.outcomes,
            "mean_run_seconds": history.mean_runs,
        },
    }


def _meant(snapshot: Snapshot, typed: str) -> str:
    """The end of a path will do, in any letter case, if only one task has it."""
    known = {*reads.declared(snapshot), *seen_names.read(snapshot)[1]}
    alike = sorted(one for one in known if f".{one}".casefold().endswith(f".{typed.casefold()}"))
    if typed in known or not alike:
        return typed
    if len(alike) > 1:
        raise InvalidOption(f"{values.brief(typed)} could be any of: {', '.join(alike[:10])}.")
    return alike[0]


def _task(task: TaskView) -> Shape:
    return {
        "task": task.path,
        "declared": bool(task.definition),
        "queue": task.queue,
        "options": task.options,
        "attempts": task.figures.attempts,
        "failures": task.figures.failures,
        "dead": task.figures.dead,
        "failure_rate": task.failure_rate,
        "mean_run_seconds": task.figures.mean_run,
        "longest_run_seconds": task.longest_run,
    }


def _revision(snapshot: Snapshot, view: RevisionView) -> Shape:
    record = view.record
    return {
        "revision": record.revision,
        "running": view.is_running,
        "released_at": Moment(record.released_at, snapshot.now),
        "attempts": record.attempts,
        "failure_rate": record.failure_rate,
        "mean_run_seconds": record.mean_run,
        "p95_run_seconds": view.run_time(95),
        "previous_revision": view.before and view.before.revision,
        "fails_more": view.fails_more,
        "slowdown": view.slowdown,
    }
