"""The list of jobs with its tabs, filters and actions, which several pages share."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from django.utils.html import format_html
from django.utils.safestring import SafeString

from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit, valid_ids
from djbus.dashboard.actions.events import delivery_buttons
from djbus.dashboard.actions.jobs import offered
from djbus.dashboard.actions.steps import job_buttons
from djbus.dashboard.components import buttons, markup, tables
from djbus.dashboard.components.tables import Cell, action_cell
from djbus.insight.base.paging import PAGE_SIZE, Page, Paging
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Count, JobId, Phrase, QueueName, number, say, size
from djbus.insight.jobs import commands, listing, payloads
from djbus.insight.jobs.filters import Filter
from djbus.insight.jobs.reads import FINISHED, WAITING, JobView
from djbus.insight.jobs.reasons import explain
from djbus.insight.jobs.reasons.explain import Explained
from djbus.insight.search import calls, pages
from djbus.store.mail import MAIL_TASK

_TABS = {
    "all": (_("All"), _("Jobs appear here as soon as a task is enqueued.")),
    "ready": (_("Ready"), _("Jobs that are due and wait for a worker.")),
    "scheduled": (
        _("Scheduled"),
        _("Jobs enqueued with a delay or a time wait here, and so do snoozed ones."),
    ),
    "running": (_("Running"), _("Jobs appear here while a worker has them.")),
    "retrying": (_("Retrying"), _("A job waits here between a failed attempt and its next.")),
    "blocked": (
        _("Blocked"),
        _("Jobs that wait for other jobs, a limit, an order or a paused task."),
    ),
    "finished": (
        _("Finished"),
        _("Jobs that succeeded, were cancelled or discarded, or expired stay for a while."),
    ),
}
_SHOWN_IN_A_ROW = 600


class Tab(NamedTuple):
    title: object
    jobs: Count
    url: str
    current: bool


def action_buttons(visit: Visit, job: JobView, *, in_a_row: bool = False) -> SafeString:
    if job.event is not None:
        return delivery_buttons(visit, job, few=in_a_row)
    fitting = offered(visit, [job.state], one_job=True)
    if job.task == MAIL_TASK:
        fitting = [action for action in fitting if not action.needs_plain_job]
    return markup.spaced(job_buttons(visit, job, fitting, in_a_row=in_a_row))


def reason_html(row: Explained) -> SafeString:
    facts = row.reason.facts
    if not facts.get("total"):
        return markup.words(row.reason)
    bar = '{}<progress value="{}" max="{}" aria-label="{}"></progress>'
    amounts = (repr(facts["done"]), repr(facts["total"]))
    return format_html(bar, markup.words(row.reason), *amounts, _("Progress"))


def task_html(visit: Visit, job: JobView) -> SafeString:
    """The task's path, which ends in the call for those who may see payloads."""
    if not visit.sees_payloads:
        return markup.with_aside(markup.breakable(job.task), job.topic)
    module, dot, name = job.task[:300].rpartition(".")
    call = calls.shown(job)
    path = markup.dotted(module + dot + ("" if call.startswith(name[:20]) else name))
    html = format_html(
        '<span class="bus-path">{}<span class="bus-call">{}</span></span>', path, call
    )
    return markup.with_aside(html, job.topic)


def attempts_of(job: JobView) -> str:
    return f"{number(job.attempts_begun)} / {job.attempts_limit}"


def label_links(job: JobView) -> list[tuple[str, str]]:
    pairs = payloads.labels(job.labels)
    labels = (f"{key}={value}" for key, value in pairs)
    return [(one, links.to("jobs", label=one, deliveries=job.event and 1)) for one in labels]


class JobTable(tables.Table):
    caption = _("Jobs")
    template = "djbus/parts/job_table.html"

    def __init__(self, *args: Any, selectable: bool, matched: Mapping[int, object] = {}) -> None:
        self.selectable, self.matched = selectable, matched
        super().__init__(*args)

    def cells(self, record: Explained) -> list[Cell]:
        job = record.job
        box = '<input type="checkbox" name="id" value="{0}" id="select-{0}" form="bus-form" '
        label = _("Select job %(id)s") % {"id": job.id}
        select = format_html(box + 'aria-label="{1}">', job.id, label)
        return [
            *([Cell(_("Select"), select, "bus-select")] if self.selectable else []),
            Cell(
                _("Id"),
                markup.with_aside(self._id_and_toggle(job.id), self.matched.get(job.id)),
                "bus-id",
            ),
            Cell(_("Task"), task_html(self.visit, job), "bus-wide"),
            Cell(_("Queue"), QueueName(job.queue)),
            Cell(_("State"), markup.badge(job.state)),
            Cell(_("Attempts"), attempts_of(job), "bus-number"),
            Cell(_("Reason"), reason_html(record), "bus-sentence"),
            action_cell(action_buttons(self.visit, job, in_a_row=True)),
        ]

    @cached_property
    def opened(self) -> set[int]:
        return set(valid_ids(self.visit.request.GET.get("open", "").split(",")[:PAGE_SIZE]))

    def _id_and_toggle(self, job: int) -> SafeString:
        return format_html(
            '<button type="button" class="bus-toggle" id="toggle-{0}" data-job="{0}" '
            'aria-controls="details-{0}" aria-expanded="{1}" aria-label="{2}"></button>{3}',
            job,
            str(job in self.opened).lower(),
            _("Details of job %(id)s") % {"id": job},
            markup.words(JobId(job)),
        )

    def row(self, record: Explained) -> dict[str, Any]:
        """The template puts the job's details in a row of their own."""
        job = record.job
        details = {"job": job, "open": job.id in self.opened, "labels": label_links(job)}
        details["enqueued"] = self.when(job.enqueued_at)
        if self.visit.sees_payloads:
            too_large = _("%(size)s; see the job's page.") % {"size": size(job.payload_size)}
            shown = job.payload and commands.arguments_of(job, _SHOWN_IN_A_ROW)
            details["arguments"] = (shown or _("None")) if job.payload else too_large
            details["result"] = job.result and commands.result(job, _SHOWN_IN_A_ROW)
            details["message"] = job.failure and job.failure.message[:_SHOWN_IN_A_ROW]
        return super().row(record) | details


def _tab_of(visit: Visit) -> str:
    typed = visit.request.GET.get("state", "").strip().lower()
    return typed if typed in (*_TABS, *FINISHED, "dead") else "all"


def read(visit: Visit, snapshot: Snapshot, tab: str, chosen: Filter) -> dict[str, Any]:
    """The context for `parts/job_list.html`."""
    paging, cursor = Paging(layout.page_number(visit)), visit.request.GET.get("cursor", "")
    search = pages.page(snapshot, tab, chosen, paging, cursor) if chosen.searches else None
    found = search.page if search else listing.page(snapshot, tab, chosen, *paging)
    matched = _matched(chosen, search)
    shown = found.showing(explain.explain(snapshot, found.rows))
    states = {"all": (*WAITING, *FINISHED), "finished": FINISHED}.get(tab, (tab,))
    bulk = offered(visit, states, one_job=False)
    matching = {**chosen.as_query(), "scope": "all", "state": tab}
    return {
        "table": JobTable(visit, snapshot, shown, selectable=bool(bulk), matched=matched),
        "search": search,
        "which": _which(chosen, search),
        "progress": search and search.progress(snapshot.now),
        "further_url": search and links.here(visit.request, cursor=search.cursor),
        "chosen": chosen,
        "tab": tab,
        "shown": shown,
        "outcomes": _outcomes(visit, tab) if tab in ("finished", *FINISHED) else [],
        "when_empty": _TABS[tab][1] if tab in _TABS else "",
        "for_selected": [
            buttons.button(one, _("the selected jobs"), scope="selected") for one in bulk
        ],
        "for_all": [buttons.button(one, _("all jobs that match"), **matching) for one in bulk],
    }


def _matched(chosen: Filter, search: pages.Found | None) -> dict[int, object]:
    """What a number found each job by."""
    if not (search and chosen.is_one_job):
        return {}
    by_id, by_value = _("has this id"), _("has this value")
    return {job.id: by_id if job.id == search.by_id else by_value for job in search.page.rows}


def _which(chosen: Filter, search: pages.Found | None) -> Phrase | None:
    if not (search and chosen.is_one_job and search.page.rows):
        return None
    if search.by_id is None:
        pattern = _("These jobs have the value %(value)s in their arguments. It is not their id.")
    else:
        pattern = _(
            "The first job has the id %(value)s. Any others have that value in their arguments."
        )
    return say(str(pattern), value=chosen.given["q"])


def read_with_tabs(visit: Visit, snapshot: Snapshot, chosen: Filter) -> dict[str, Any]:
    """The context for `parts/tabs.html` too, with the tab that the address asks for."""
    tab = _tab_of(visit)
    jobs = read(visit, snapshot, tab, chosen)
    search = jobs["search"]
    counts = pages.counts(snapshot, chosen, tab, search) if search else listing.counts(chosen)
    return {
        **jobs,
        "counts": counts,
        "tabs": _tabs(visit, tab, counts, jobs["shown"], goes_on=bool(jobs["progress"])),
    }


def state_tabs(
    visit: Visit, titles: Mapping[str, object], counts: Mapping[str, Count], current: str
) -> list[Tab]:
    """The tabs of a list of anything but jobs."""
    return [
        Tab(title, counts[one], links.here(visit.request, state=one, page=None), one == current)
        for one, title in titles.items()
    ]


def _tabs(
    visit: Visit, current: str, counts: Mapping[str, Count], shown: Page[Any], *, goes_on: bool
) -> list[Tab]:
    seen = (shown.number - 1) * PAGE_SIZE + len(shown.rows)
    made = []
    for tab, (title, _empty) in _TABS.items():
        count = counts[tab]
        if tab == current and (shown.rows or shown.number == 1):
            # The list looked further than the count did.
            exact = not (shown.has_more or goes_on)
            count = Count(seen) if exact else Count(max(seen, count.value), count.more or goes_on)
        url = links.here(visit.request, state=tab * (tab != "all"), page=None, open=None)
        made.append(Tab(title, count, url, tab == ("finished" if current in FINISHED else current)))
    return made


def _outcomes(visit: Visit, current: str) -> list[tuple[object, str, bool]]:
    titles = {"finished": _("Any outcome"), **{one: markup.title_of(one) for one in FINISHED}}
    return [
        (title, links.here(visit.request, state=state, page=None, open=None), state == current)
        for state, title in titles.items()
    ]
