"""The Jobs page, the page of one job, and the Dead jobs page."""

from collections.abc import Mapping
from typing import Any

from django.utils.html import format_html

from djbus import actions
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions.queues import pause_button
from djbus.dashboard.components import (
    buttons,
    graph_drawing,
    job_list,
    log_list,
    markup,
    row_links,
    step_list,
    tables,
)
from djbus.dashboard.components.tables import Cell, action_cell
from djbus.dashboard.layout import Content, page
from djbus.dashboard.pages.events import event_link
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import KeyName, Moment, QueueName, last_word
from djbus.insight.events.reads import backlog
from djbus.insight.jobs import attempts, commands, dead, edits, filters, reads
from djbus.insight.jobs.dead import Problem
from djbus.insight.jobs.filters import Filter
from djbus.insight.jobs.reasons import explain
from djbus.insight.limits import holders
from djbus.insight.search import calls
from djbus.insight.workflows import graphs
from djbus.streams.handle import stream

_PROBLEMS_PAGE = "problems-page"
_FIRST_PAGES: dict[str, Any] = {"page": None, _PROBLEMS_PAGE: None, "open": None}
_FACETS = {"queue": _("Queue"), "task": _("Task"), "error": _("Error"), "label": _("Label")}
_KEYS = {
    "unique": _("Unique key"),
    "order": _("Ordered on"),
    "concurrency": _("Concurrency key"),
    "rate": _("Rate key"),
    "fair": _("Fair key"),
}


@page("jobs")
def jobs_page(visit: Visit, snapshot: Snapshot) -> Content:
    chosen = filters.read(snapshot, visit.request.GET.dict())
    found = job_list.read_with_tabs(visit, snapshot, chosen)
    context = {
        **found,
        "dead": found["counts"]["dead"],
        "dead_url": links.to("dlq", **chosen.given),
        "filtered": bool(chosen),
        "deliveries": backlog(),
        "toggle_deliveries": links.here(
            visit.request, deliveries=1 if chosen.only_jobs else None, page=None, open=None
        ),
    }
    return Content("jobs", context)


@page("jobs")
def job_page(visit: Visit, snapshot: Snapshot, number: int) -> Content:
    title = _("Job %(id)s") % {"id": number if number < 10**18 else "?"}
    found = reads.load(snapshot, [number] if number < 10**18 else [], whole=visit.sees_payloads)
    if not found:
        notice = _("There is no such job. It was never committed, or it ended and was not kept.")
        return Content("notice", {"notice": notice}, title, 404)
    [explained] = explain.explain(snapshot, found)
    [one], failures = found, attempts.failures_of(found[0], layout.page_number(visit))
    has_run = one.state == "running" or (one.state == "succeeded" and one.ended_by is None)
    context = {
        "job": one,
        "watch": layout.watch_marker(visit, stream(job=one.id)),
        "reason": job_list.reason_html(explained),
        "buttons": job_list.action_buttons(visit, one),
        "queue": QueueName(one.queue),
        "origins": [
            *_origins(snapshot, one.origin),
            *_relations(one),
            *([(_("Event"), event_link(one.event, one.topic))] if one.event else []),
        ],
        "keys": [
            (title, KeyName(one.scrub.key(name)))
            for kind, title in _KEYS.items()
            if (name := one.key(kind))
        ],
        "pause_button": visit.may_operate and _pause_button(snapshot, one),
        "task_url": links.to("events", subscriber=one.task)
        if one.event
        else links.to("jobs", task=one.task),
        "labels": job_list.label_links(one),
        "enqueued": Moment(one.enqueued_at, snapshot.now),
        "started": has_run and one.started_at and Moment(one.started_at, snapshot.now),
        "failures": [
            (failure, attempts.headline(one, failure), Moment(failure.failed_at, snapshot.now))
            for failure in failures.rows
        ],
        "edits": edits.among(one, failures, snapshot.now),
        "given_back": attempts.given_back(one, failures.rows),
        "steps": step_list.read(visit, snapshot, explained),
        "first_page": failures.number == 1,
        "last_page": not failures.has_more,
        "pager": layout.pager(visit, failures),
    }
    if graph := graphs.read(snapshot, graphs.Node(one.id, one.state, one.task)):
        notes = [graph_drawing.note(graph, fold) for fold in graph.folds]
        context.update(graph=graph_drawing.svg(graph), graph_notes=notes)
        if visit.may_operate and graph.may_have_live_jobs:
            context["graph_button"] = buttons.button(actions.CANCEL_GRAPH, graph=one.id)
    if visit.sees_payloads and one.state == "running":
        context["stack"] = attempts.stack_of(snapshot, one)
    if visit.sees_payloads:
        context["arguments"] = calls.listed(one)
        context["logs"] = log_list.read(visit, snapshot, one.id, commands.output(one))
        context["row_links"] = row_links.of_job(visit, one)
        if one.state == "succeeded":
            context["result"] = commands.result(one)
    return Content("job", context, title)


def _pause_button(snapshot: Snapshot, job: reads.JobView) -> str:
    is_paused = job.task in holders.paused_tasks(snapshot)
    kind = "subscriber" if job.event else "task"
    return pause_button(kind, job.task, is_paused=is_paused, in_full=True)


def _chip(url: str, text: object) -> str:
    return format_html('<a class="bus-chip" href="{}">{}</a>', url, text)


def _origins(snapshot: Snapshot, origin: Mapping[str, Any]) -> list[tuple[object, object]]:
    """The entry that made a job, and what for."""
    facts: list[tuple[object, object]] = [
        (title, _chip(links.to(kind, key=key), key))
        for kind, title in (("deploy", _("Deploy task")), ("recurring", _("Recurring task")))
        if (key := origin.get(kind))
    ]
    if version := origin.get("version"):
        facts.append((_("Version"), version))
    if tick := origin.get("tick"):
        facts.append((_("Tick"), Moment(tick, markup.local(snapshot.now))))
    return facts


def _relations(job: reads.JobView) -> list[tuple[object, object]]:
    """Its parent, batch and handler, and what it reports on if it is a callback or a handler."""
    facts: list[tuple[object, object]] = []
    if job.parent:
        facts.append((_("Parent job"), _chip(links.to("job", job.parent), job.parent)))
    if job.batch:
        facts.append((_("Batch"), _chip(links.to("batch", job.batch), job.batch)))
    if batch := job.about.get("batch"):
        link = _chip(links.to("batch", batch), batch)
        facts.append((_("Reports on batch"), markup.with_aside(link, job.about.get("callback"))))
    if failed := job.about.get("job"):
        link = _chip(links.to("job", failed), failed)
        ended = _("ended as %(outcome)s") % {
            "outcome": markup.title_of(job.about["outcome"]).lower()
        }
        facts.append((_("Handles the failure of job"), markup.with_aside(link, ended)))
    if job.on_failure:
        handler = _chip(links.to("jobs", task=job.on_failure), markup.breakable(job.on_failure))
        facts.append((_("On failure"), handler))
    if job.trace_id:
        facts.append((_("Trace"), format_html("<code>{}</code>", job.trace_id)))
    return facts


class ProblemTable(tables.Table):
    caption = _("Problems")


def _problem_cells(
    visit: Visit, snapshot: Snapshot, chosen: Filter, problem: Problem
) -> list[Cell]:
    only = {
        "task": problem.task,
        "error": problem.error_class,
        "problem": problem.key,
        "exact": "1",
    }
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
    jobs = job_list.read(visit, snapshot, "dead", chosen)
    listed = [one.job.id for one in jobs["shown"].rows]
    number = layout.page_number(visit, _PROBLEMS_PAGE)
    summary = dead.summarise(snapshot, chosen, number, also=listed)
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
        **jobs,
        "is_partial": summary.is_partial,
        "total": summary.total,
        "problems": ProblemTable(visit, snapshot, summary.problems.showing(rows), _PROBLEMS_PAGE),
        "facets": facets,
        "filtered": bool(chosen),
    }
    return Content("dlq", context)
