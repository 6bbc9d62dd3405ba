"""The Insights page: charts over time, and the slowest and most failing tasks."""

from collections.abc import Sequence
from functools import partial

from django.utils import timezone

from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import links
from djbus.dashboard.access import Visit
from djbus.dashboard.components import charts, markup, periods, tables
from djbus.dashboard.components.charts import Chart, Line
from djbus.dashboard.components.tables import Cell
from djbus.dashboard.layout import Content, page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Moment, amount, duration, number, percent
from djbus.insight.statistics import captions, reads
from djbus.insight.statistics.reads import Figures, TaskFigures, Timings
from djbus.insight.tasks import revisions

_seconds = partial(duration, exact=True)


def _task_cells(task: TaskFigures) -> list[Cell]:
    link = markup.link(links.to_task(task.task), markup.breakable(task.task))
    return [
        Cell(_("Task"), link, "bus-wide"),
        Cell(_("Attempts"), number(task.attempts), "bus-number"),
    ]


class SlowestTable(tables.Table):
    caption = _("Slowest tasks")

    def cells(self, task: TaskFigures) -> list[Cell]:
        return [
            *_task_cells(task),
            Cell(_("Mean run"), _seconds(task.mean_run or 0), "bus-number"),
            Cell(_("Longest run"), _seconds(task.longest_run), "bus-number"),
        ]


class FailingTable(tables.Table):
    caption = _("Most failing tasks")

    def cells(self, task: TaskFigures) -> list[Cell]:
        share = percent(task.failures / task.attempts)
        return [
            *_task_cells(task),
            Cell(_("Failures"), number(task.failures), "bus-number"),
            Cell(_("Share"), share, "bus-number"),
        ]


def _percentiles(timings: Timings) -> list[Line]:
    tones = zip(timings.points.items(), ("info", "active", "warn"), strict=True)
    return [Line(f"p{rank}", tone, values) for (rank, values), tone in tones]


def _charts(figures: Figures) -> Sequence[Chart]:
    is_mean = figures.window.step > 60
    name = _("Attempts a minute, on average") if is_mean else _("Attempts a minute")
    pace = [Line(name, "info", captions.attempts_a_minute(figures))]
    depth = [Line(_("Ready jobs"), "info", figures.depth)]
    drawn = {
        "throughput": (gettext("Throughput"), captions.throughput, pace, amount),
        "run": (gettext("Run time"), captions.run_time, _percentiles(figures.run), _seconds),
        "wait": (gettext("Wait time"), captions.wait_time, _percentiles(figures.wait), _seconds),
        "depth": (gettext("Queue depth"), captions.depth, depth, amount),
    }
    first, *others = (
        Chart(key, title, caption(figures), figures, lines, show)  # type: ignore[arg-type]
        for key, (title, caption, lines, show) in drawn.items()
    )
    return [first, charts.of_outcomes(figures), *others]


@page("insights")
def insights_page(visit: Visit, snapshot: Snapshot) -> Content:
    period = periods.chosen(visit, "1h")
    figures = reads.figures(snapshot, reads.WINDOWS[period])
    context = {
        "periods": periods.tabs(visit, period),
        "regressions": revisions.summary(snapshot),
        "zone": timezone.get_current_timezone_name(),
        "charts": _charts(figures),
        "releases": [(one, Moment(one.at, snapshot.now)) for one in figures.releases[::-1]],
        "slowest": SlowestTable(visit, snapshot, figures.slowest),
        "failing": FailingTable(visit, snapshot, figures.most_failing),
    }
    return Content("insights", context)
