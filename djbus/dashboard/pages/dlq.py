from typing import Any

from djbus import actions
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.components import buttons, job_list, markup, tables
from djbus.dashboard.components.tables import Cells, column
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

    jobs = column(_("Jobs"), "bus-number bus-name")
    task = column(_("Task"), "bus-wide")
    cause = column(_("Why they died"), "bus-sentence")
    died_at = column(_("Newest"), "bus-time")
    actions = column(_("Actions"), "bus-actions")


def _problem_cells(visit: Visit, snapshot: Snapshot, chosen: Filter, problem: Problem) -> Cells:
    only = {"task": problem.task, "error": problem.error_class, "exact": "1"}
    query = {**chosen.given, "scope": "all", **only}
    about = f"{last_word(problem.task)}, {last_word(problem.error_class)}"
    offered = (actions.REDRIVE, actions.DISCARD)
    return {
        "jobs": markup.link(links.here(visit.request, **_FIRST_PAGES, **only), problem.jobs),
        "task": markup.breakable(problem.task),
        "cause": markup.with_aside(problem.cause, visit.sees_payloads and problem.message[:300]),
        "died_at": Moment(problem.died_at, snapshot.now),
        "actions": markup.spaced(buttons.button(action, about, **query) for action in offered),
    }


@page("dlq")
def dlq_page(visit: Visit, snapshot: Snapshot) -> Content:
    chosen = filters.read(snapshot, visit.request.GET.dict(), dead=True)
    summary = dead.summarise(snapshot, chosen, layout.page_number(visit, _PROBLEMS_PAGE))
    rows = [_problem_cells(visit, snapshot, chosen, one) for one in summary.problems.rows]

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
