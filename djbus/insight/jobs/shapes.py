"""The JSON of jobs and dead-letter problems. Arguments, results and errors need `with_payloads`."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from djbus.exceptions import InvalidOption
from djbus.insight.base import inputs
from djbus.insight.base.paging import Page, Paging, counted
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Count, Moment
from djbus.insight.jobs import (
    attempts,
    commands,
    dead,
    edits,
    filters,
    listing,
    payloads,
    reads,
    step_timeline,
)
from djbus.insight.jobs.filters import Filter
from djbus.insight.jobs.reads import JobView
from djbus.insight.jobs.reasons import explain
from djbus.insight.jobs.reasons.explain import Explained
from djbus.insight.logs import reads as logs
from djbus.insight.search import calls, pages
from djbus.insight.search.scan import Scan
from djbus.limits import names
from djbus.models import FailedEvent, Job, PublishedEvent
from djbus.tasks.serialization.errors import LONGEST_MESSAGE, cut

STATES = ("all", *listing.LIVE_TABS, "finished", *reads.FINISHED, "dead")
_LONGEST_IN_A_LIST = 600


def page(
    snapshot: Snapshot,
    state: object,
    given: Mapping[str, object],
    paging: Paging,
    *,
    with_payloads: bool,
) -> Shape:
    tab = inputs.choice("state", state, STATES)
    chosen = job_filter(snapshot, given, dead=tab == "dead")
    if chosen.is_one_job:
        chosen = replace(chosen, only_jobs=False)
    if chosen.searches:
        cursor = str(given.get("cursor") or "")
        found = pages.page(snapshot, tab, chosen, paging, cursor)
        return _found(snapshot, found, paging, chosen, tab, with_payloads=with_payloads)
    shown = listing.page(snapshot, tab, chosen, *paging)
    items = _items(snapshot, shown, with_payloads=with_payloads)
    is_last = shown.rows and not shown.has_more
    made = paging.shape(shown, items, None if is_last else listing.total(tab, chosen))
    return {**made, "deliveries_left_out": _leaves_out_deliveries(snapshot, tab, chosen)}


def _items(snapshot: Snapshot, shown: Page[JobView], *, with_payloads: bool) -> list[Shape]:
    return [
        _job(snapshot, one) | (_payloads(one.job, _LONGEST_IN_A_LIST) if with_payloads else {})
        for one in explain.explain(snapshot, shown.rows)
    ]


def _found(
    snapshot: Snapshot,
    found: pages.Found,
    paging: Paging,
    chosen: Filter,
    tab: str,
    *,
    with_payloads: bool,
) -> Shape:
    """A page of a search, which says how far it got if it has yet to fill that."""
    items = _items(snapshot, found.page, with_payloads=with_payloads)
    if chosen.is_one_job:
        items = [one | {"matched": "id" if one["id"] == found.by_id else "value"} for one in items]
    made = paging.shape(found.page, items)
    if found.reached:
        made["total"] = Count(made["total"].value, more=True)
    made["search"] = {
        "finished": found.reached is None,
        "reached": found.reached and found.reached[0],
        "cursor": found.cursor if found.reached else None,
        "text": found.progress(snapshot.now),
        "doubt": found.doubt(),
    }
    return {**made, "deliveries_left_out": _leaves_out_deliveries(snapshot, tab, chosen)}


def _leaves_out_deliveries(snapshot: Snapshot, tab: str, chosen: Filter) -> bool:
    """Look only for pending deliveries, as no index finds the finished ones."""
    states = [state for state in listing.LIVE_TABS if tab in ("all", state)]
    if not (chosen.only_jobs and states and PublishedEvent.objects.exists()):
        return False
    if chosen.searches:
        pending = Job.objects.filter(state__in=states, event__isnull=False)
        return bool(Scan(snapshot, [pending], replace(chosen, only_jobs=False)).step(1).hits)
    matching = replace(chosen, only_jobs=False).where()
    with snapshot.planner_free():
        return Job.objects.filter(matching, state__in=states, event__isnull=False).exists()


def one(
    snapshot: Snapshot, job: object, paging: Paging, *, with_payloads: bool, step: object = None
) -> Shape:
    """Describe a job, with a page of its failed attempts, and the page of steps that has `step`."""
    chosen = None if step is None else inputs.whole("step", step, 10**9)
    explained = explain.single(snapshot, inputs.identity(job), whole=with_payloads)
    number = explained.job.id
    shown = attempts.failures_of(explained.job, *paging)
    given_back = attempts.given_back(explained.job, shown.rows)
    failures = (
        _failure(snapshot, explained.job, each, with_payloads)
        | {"before_progress": each.id in given_back}
        for each in shown.rows
    )
    total = (
        counted(FailedEvent.objects.filter(job_id=number))
        if paging.page > 1 or shown.has_more
        else None
    )
    output = commands.output(explained.job) if with_payloads else ""
    return {
        **_job(snapshot, explained),
        **(_payloads(explained.job, payloads.LONGEST_SHOWN) if with_payloads else {}),
        "edits": [
            {"text": edit.phrase, **({"before": edit.before} if with_payloads else {})}
            for edit in edits.of(explained.job, snapshot.now)
        ],
        "failures": paging.shape(shown, failures, total),
        "steps": step_timeline.shape(snapshot, explained, chosen, with_payloads=with_payloads),
        **(
            {"logs": logs.shape(number, explained.job.redrives, paging.page, output)}
            if with_payloads
            else {}
        ),
    }


def why(snapshot: Snapshot, job: object) -> Shape:
    number = inputs.identity(job)
    reason = explain.reason_of(snapshot, number)
    return {"id": number, "state": reason.facts["state"], "reason": reason}


def problems(
    snapshot: Snapshot,
    given: Mapping[str, object],
    paging: Paging,
    *,
    with_payloads: bool,
    to_the_end: bool = False,
) -> Shape:
    chosen = job_filter(snapshot, given, dead=True)
    summary = dead.summarise(snapshot, chosen, *paging, to_the_end=to_the_end)
    items = (
        {
            "task": problem.task,
            "error": problem.error_class,
            "problem": problem.key,
            "jobs": problem.jobs,
            "cause": problem.cause,
            "newest_at": Moment(problem.died_at, snapshot.now),
            **({"message": cut(problem.message, _LONGEST_IN_A_LIST)} if with_payloads else {}),
        }
        for problem in summary.problems.rows
    )
    made = {**paging.shape(summary.problems, items), "jobs": summary.total}
    if summary.is_partial:
        text = "Older jobs may match too. The list that is not grouped goes on to them."
        made["search"] = {"finished": False, "text": text}
    return made


def _job(snapshot: Snapshot, explained: Explained) -> Shape:
    def moment(at: datetime | None) -> Moment | None:
        return Moment(at, snapshot.now) if at else None

    job, reason = explained
    keys = {kind: names.split(name)[1] for kind in names.SHOWN_KINDS if (name := job.key(kind))}
    return {
        "id": job.id,
        "task": job.task,
        "queue": job.queue,
        "state": job.state,
        "reason": reason,
        "priority": job.priority,
        "attempts": job.attempts_begun,
        "max_attempts": job.max_attempts,
        "redrives": job.redrives,
        "labels": dict(payloads.labels(job.labels)),
        "keys": {kind: job.scrub.in_key(text) for kind, text in keys.items()},
        "batch": job.batch,
        "parent": job.parent,
        "topic": job.topic,
        "origin": job.origin,
        "process": job.process,
        "enqueued_at": moment(job.enqueued_at),
        "run_at": moment(job.due_at),
        "started_at": moment(job.started_at),
        "finished_at": moment(job.finished_at),
        "expires_at": moment(job.expires_at),
        "error": job.failure and job.failure.error_class,
    }


def _payloads(job: reads.JobView, longest: int) -> Shape:
    """Arguments or a result that were too large to load for a list are None."""
    return {
        "call": calls.shown(job),
        "arguments": job.payload and commands.arguments_of(job, longest),
        "result": job.result and commands.result(job, longest),
        "message": job.failure and cut(job.failure.message, min(longest, LONGEST_MESSAGE)),
    }


def _failure(snapshot: Snapshot, job: JobView, failure: FailedEvent, with_payloads: bool) -> Shape:
    text = {"message": failure.message, "traceback": failure.traceback}
    return {
        "attempt": failure.attempt,
        "summary": attempts.headline(job, failure),
        "spent": failure.spent,
        "failed_at": Moment(failure.failed_at, snapshot.now),
        "seconds": (failure.failed_at - failure.started_at).total_seconds(),
        "process": failure.process,
        "revision": failure.revision,
        "error": failure.error_class,
        **(text if with_payloads else {}),
    }


def job_filter(snapshot: Snapshot, given: Mapping[str, object], *, dead: bool) -> Filter:
    """`given` has the names of `filters.NAMES`, with "search" for "q", and "deliveries"."""
    chosen = filters.read(snapshot, {**given, "q": given.get("search")}, dead=dead)
    if chosen.errors:
        raise InvalidOption(" ".join(chosen.errors))
    return chosen
