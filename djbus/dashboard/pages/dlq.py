from typing import Any

from django.utils.safestring import SafeString

from djbus import actions
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.components import buttons, job_list, markup, tables
from djbus.dashboard.components.tables import column
from djbus.dashboard.layout import Content, page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Moment, last_word
from djbus.insight.jobs import dead, filters
from djbus.insight.jobs.dead import Problem

_PROBLEMS_PAGE = "problems-page"
_FIRST_PAGES: dict[str, Any] = {"page": None, _PROBLEMS_PAGE: None, "open": None}
_FACETS = {"queue": _("Queue"), "task": _("Task"), "error": _("Error"), "label": _("Label")}


def _only(problem: Problem) -> dict[str, str]:
    return {"task": problem.task, "error": problem.error_class, "exact": "1"}


class ProblemTable(tables.Table):
    caption = _("Problems")

    jobs = column(_("Jobs"), "bus-number bus-name")
    task = column(_("Task"), "bus-wide", show=markup.breakable)
    cause = column(_("Why they died"), "bus-sentence")
    died_at = column(_("Newest"), "bus-time")
    actions = column(_("Actions"), "bus-actions")

    def render_jobs(self, record: Problem) -> SafeString:
        narrowed = {**_FIRST_PAGES, **_only(record)}
        return markup.link(links.here(self.visit.request, **narrowed), record.jobs)

    def render_cause(self, record: Problem) -> SafeString:
        message = record.message[:300] if self.visit.sees_payloads else ""
        return markup.with_aside(record.cause, message)

    def render_died_at(self, record: Problem) -> SafeString:
        return markup.words(Moment(record.died_at, self.now))

    def render_actions(self, record: Problem) -> SafeString:
        query = {**self.given, "scope": "all", **_only(record)}
        about = f"{last_word(record.task)}, {last_word(record.error_class)}"
        offered = (actions.REDRIVE, actions.DISCARD)
        return markup.spaced(buttons.button(action, about, **query) for action in offered)


@page("dlq")
def dlq_page(visit: Visit, snapshot: Snapshot) -> Content:
    chosen = filters.read(snapshot, visit.request.GET.dict(), dead=True)
    summary = dead.summarise(snapshot, chosen, layout.page_number(visit, _PROBLEMS_PAGE))
    problems = ProblemTable(visit, summary.problems, _PROBLEMS_PAGE)
    problems.now, problems.given = snapshot.now, chosen.given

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
        "problems": problems,
        "facets": facets,
        "filtered": bool(chosen),
    }
    return Content("dlq", context)
