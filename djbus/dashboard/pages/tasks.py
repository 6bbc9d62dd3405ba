"""The Tasks page, and the page of one task."""

from collections.abc import Mapping
from functools import partial

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions.manual import task_buttons
from djbus.dashboard.actions.queues import pause_button
from djbus.dashboard.components import charts, markup, periods, tables
from djbus.dashboard.components.charts import Chart, Line
from djbus.dashboard.components.tables import Cell
from djbus.dashboard.layout import Content, page
from djbus.insight.base import inputs
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import (
    JobId,
    QueueName,
    RevisionName,
    duration,
    error_name,
    listed,
    number,
    percent,
    say,
)
from djbus.insight.limits import holders
from djbus.insight.statistics import captions
from djbus.insight.statistics.reads import WINDOWS
from djbus.insight.tasks import details, reads, revisions
from djbus.insight.tasks.details import RevisionView
from djbus.insight.tasks.error_groups import ErrorGroup
from djbus.insight.tasks.reads import History, TaskView
from djbus.manual import lookup

# The columns of the list, by the name of their order.
_HEADINGS = {
    "task": _("Task"),
    "queue": _("Queue"),
    "attempts": _("Attempts"),
    "failures": _("Failure rate"),
    "mean": _("Mean run"),
    "longest": _("Longest run"),
}
_exactly = partial(duration, exact=True)


def _seconds(value: float | None) -> str | None:
    return None if value is None else _exactly(value)


def _options(options: Mapping[str, str]) -> SafeString:
    return format_html_join(" ", "<code>{}={}</code>", options.items())


def _figures(task: TaskView) -> list[Cell]:
    values = {
        "attempts": number(task.figures.attempts),
        "failures": None if task.failure_rate is None else percent(task.failure_rate),
        "mean": _seconds(task.figures.mean_run),
        "longest": _seconds(task.longest_run),
    }
    return [Cell(_HEADINGS[order], value, "bus-number") for order, value in values.items()]


def _badges(snapshot: Snapshot, task: TaskView, paused: Mapping[str, object]) -> SafeString:
    states = {
        "regressed": any(one.since.task == task.path for one in revisions.regressions(snapshot)),
        "paused": task.path in paused,
        "undeclared": not task.definition,
    }
    return markup.spaced(markup.badge(state) for state, holds in states.items() if holds)


class TaskTable(tables.Table):
    caption = _("Tasks")
    template = "djbus/parts/sorted_table.html"
    # For each heading that sorts: its link, and its `aria-sort` if the table is sorted by it.
    sorting: Mapping[object, tuple[str, str]] = {}

    def headings(self) -> list[tuple[Cell, str, str]]:
        cells = self.rows[0]["cells"]
        return [(cell, *self.sorting.get(cell.heading, ("", ""))) for cell in cells]


def _task_cells(
    visit: Visit, snapshot: Snapshot, task: TaskView, paused: Mapping[str, object]
) -> list[Cell]:
    url = links.to_task(task.path, period=periods.chosen(visit, ""))
    name = markup.link(url, markup.breakable(task.path))
    return [
        Cell(_HEADINGS["task"], markup.spaced([name, _badges(snapshot, task, paused)]), "bus-wide"),
        Cell(_HEADINGS["queue"], task.queue and QueueName(task.queue)),
        *_figures(task),
        Cell(_("Options"), _options(task.options) or None, "bus-sentence bus-options"),
    ]


def _sorting(visit: Visit, order: str, *, reverse: bool) -> dict[object, tuple[str, str]]:
    direction = "descending" if reads.is_descending(order, reverse=reverse) else "ascending"
    return {
        heading: (
            links.here(
                visit.request, sort=name, reverse="1" * (name == order and not reverse), page=None
            ),
            direction if name == order else "",
        )
        for name, heading in _HEADINGS.items()
    }


@page("tasks")
def tasks_page(visit: Visit, snapshot: Snapshot) -> Content:
    query, period = visit.request.GET, periods.chosen(visit, "24h")
    typed, search = query.get("sort", "").strip().lower(), inputs.search(query.get("q"))
    order, reverse = typed if typed in reads.ORDERS else "attempts", bool(query.get("reverse"))
    tasks = reads.everything(snapshot, WINDOWS[period], search)
    shown = layout.cut(visit, reads.in_order(tasks, order, reverse=reverse))
    paused = holders.paused_tasks(snapshot)
    rows = [_task_cells(visit, snapshot, task, paused) for task in shown.rows]
    if manual := lookup.manual_among([task.path for task in shown.rows]):
        for cells, task in zip(rows, shown.rows, strict=True):
            cells.append(tables.action_cell(task_buttons(task.path) if task.path in manual else ""))
    table = TaskTable(visit, snapshot, shown.showing(rows))
    table.sorting = _sorting(visit, order, reverse=reverse)
    context = {
        "periods": periods.tabs(visit, period),
        "regressions": revisions.summary(snapshot),
        "search": search,
        "carried": [(name, query[name]) for name in ("period", "sort", "reverse") if name in query],
        "tasks": table,
        "has_tasks": bool(tasks),
    }
    return Content("tasks", context)


class RevisionTable(tables.Table):
    caption = _("Revisions")

    def cells(self, view: RevisionView) -> list[Cell]:
        record, before = view.record, view.before

        def beside(value: object, earlier: object) -> object:
            if not (before and earlier):
                return value
            pattern, name = gettext("%(value)s on %(revision)s"), RevisionName(before.revision)
            return markup.with_aside(value, say(pattern, value=earlier, revision=name))

        states = {
            "running": view.is_running,
            "fails_more": view.fails_more,
            "slower": view.slowdown,
        }
        badges = [markup.badge(state) for state, holds in states.items() if holds]
        name = markup.spaced([markup.words(RevisionName(record.revision)), *badges])
        failed = beside(percent(record.failure_rate), before and percent(before.failure_rate))
        mean = beside(_seconds(record.mean_run), before and _seconds(before.mean_run))
        return [
            Cell(_("Revision"), name, "bus-wide"),
            Cell(_("Released"), self.when(record.released_at), "bus-time"),
            Cell(_("Attempts"), number(record.attempts), "bus-number"),
            Cell(_("Failure rate"), failed, "bus-number"),
            Cell(_("Mean run"), mean, "bus-number"),
            Cell("p95 (±13%)", _seconds(view.run_time(95)), "bus-number"),
        ]


class ErrorTable(tables.Table):
    caption = _("Errors")

    def cells(self, group: ErrorGroup) -> list[Cell]:
        name = format_html("<b>{}</b>", markup.dotted(error_name(group.error_class)))
        names = [RevisionName(one) for one in group.revisions]
        seen_on = listed(names[:5], more=len(names) > 5) if names else None
        return [
            Cell(_("Attempts"), number(group.attempts), "bus-number bus-name"),
            Cell(_("Error"), markup.with_aside(name, group.message[:300]), "bus-sentence"),
            Cell(_("Revisions"), seen_on),
            Cell(_("First"), self.when(group.first_at), "bus-time"),
            Cell(_("Newest"), self.when(group.last_at), "bus-time"),
            Cell(_("Job"), JobId(group.job), "bus-number"),
        ]


def _charts(history: History) -> list[Chart]:
    runs = [
        Line(_("Mean run"), "info", history.mean_runs),
        Line(_("Longest run"), "warn", history.longest_runs),
    ]
    run_time = captions.mean_run(history.total)
    return [
        charts.of_outcomes(history),
        Chart("run", gettext("Run time"), run_time, history, runs, _exactly),
    ]


@page("tasks")
def task_page(visit: Visit, snapshot: Snapshot, token: str) -> Content:
    path, period = inputs.search(links.task_of(token)), periods.chosen(visit, "24h")
    title = gettext("Task %(name)s") % {"name": path}
    if (found := details.read(snapshot, path, WINDOWS[period])) is None:
        notice = _("No running code declares this task, and no job of it has been seen lately.")
        return Content("notice", {"notice": notice}, title, 404)
    task, paused = found.task, holders.paused_tasks(snapshot)
    is_subscriber = task.definition.get("is_subscriber")
    kind = "subscriber" if is_subscriber else "task"
    context = {
        "task": task,
        "badges": _badges(snapshot, task, paused),
        "queue": task.queue and QueueName(task.queue),
        "figures": _figures(task),
        "options": _options(task.options),
        "jobs_url": links.to("jobs", task=path, deliveries=1 if is_subscriber else None),
        "dead_url": links.to("dlq", task=path),
        "manual_buttons": task_buttons(path) if lookup.manual_among([path]) else "",
        "pause_button": pause_button(kind, path, is_paused=path in paused, in_full=True),
        "regressions": found.reasons,
        "periods": periods.tabs(visit, period),
        "charts": _charts(found.history),
        "revisions": RevisionTable(visit, snapshot, found.revisions),
        "errors": ErrorTable(visit, snapshot, found.errors.groups),
        "grouped": found.errors,
        "grouped_failures": number(found.errors.failures),
    }
    return Content("task", context, title)
