from typing import Any

from djbus import actions
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.components import buttons, job_list, markup, tables
from djbus.dashboard.components.tables import Cell, action_cell
from djbus.dashboard.layout import Content, page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Moment, last_word
from djbus.insight.jobs import dead, filters
from djbus.insight.jobs.dead import Problem
from djbus.insight.jobs.filters import Filter

_PROBLEMS_PAGE = "problems-page"
_FIRST_PAGES: dict[str, Any] = {"page": None, _PROBLEMS_PAGE: None, "open": None}
_FACETS = {"queue": _("Queue"), "task": _("Task"), "error": _("Error"), "label": _("Label")}


class ProblemTable(tables.Table):
    caption = _("Problems")


def _cells(visit: Visit, snapshot: Snapshot, chosen: Filter, problem: Problem) -> list[Cell]:
    only = {"task": problem.task, "error": problem.error_class, "exact": "1"}
    query = {**chosen.given, "scope": "all", **only}
    about = f"{last_word(problem.task)}, {last_word(problem.error_class)}"
    offered = (actions.REDRIVE, actions.DISCARD)
    jobs = markup.link(links.here(visit.request, **_FIRST_PAGES, **only), problem.jobs)
    cause = markup.with_aside(problem.cause, visit.sees_payloads and problem.message[:300])
    return [
        Cell(_("Jobs"), jobs, "bus-number bus-name"),
        Cell(_("Task"), markup.breakable(problem.task), "bus-wide"),
        Cell(_("Why they died"), cause, "bus-sentence"),
        Cell(_("Newest"), Moment(problem.died_at, snapshot.now), "bus-time"),
        action_cell(markup.spaced(buttons.button(action, about, **query) for action in offered)),
    ]


@page("dlq")
def dlq_page(visit: Visit, snapshot: Snapshot) -> Content:
    chosen = filters.read(snapshot, visit.request.GET.dict(), dead=True)
    summary = dead.summarise(snapshot, chosen, layout.page_number(visit, _PROBLEMS_PAGE))
    rows = [_cells(visit, snapshot, chosen, one) for one in summary.problems.rows]

    def choice(name: str, value: str) -> tuple[str, str, bool]:
        is_on = chosen.given.get(name) == value
        url = links.here(visit.request, **_FIRST_PAGES, **{name: None if is_on else value})
        return last_word(value) if name in ("task", "error") else value, url, is_on

    facets = [
        (title, [(*choice(name, value), count) for value, count in summary.choices[name]])
        for name, title in _FACETS.items()
        if summary.choices[name]
    ]
    context = {
        **job_list.read(visit, snapshot, "dead", chosen),
        "total": summary.total,
        "problems": ProblemTable(visit, snapshot, summary.problems.showing(rows), _PROBLEMS_PAGE),
        "facets": facets,
        "filtered": bool(chosen),
    }
    return Content("dlq", context)
