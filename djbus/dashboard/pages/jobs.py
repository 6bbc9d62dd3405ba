from typing import Any

from django.utils.translation import gettext as _

from djbus.dashboard import job_list, layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.layout import Content, page
from djbus.insight import explanations, filters, history, listing, payloads
from djbus.insight import jobs as insight
from djbus.insight.snapshot import Snapshot
from djbus.insight.wording import Moment, QueueName, duration, number
from djbus.models import FailedEvent


@page("jobs")
def jobs(visit: Visit, snapshot: Snapshot) -> Content:
    chosen, tab = filters.read(snapshot, visit.request.GET.dict()), job_list.tab_of(visit)
    found = job_list.read(visit, snapshot, tab, chosen)
    counts = listing.counts(chosen)
    context = {
        **found,
        "tabs": job_list.tabs(visit, tab, counts, found["shown"]),
        "dead": counts["dead"],
        "dead_url": links.to("dlq", **chosen.given),
        "filtered": bool(chosen),
    }
    return Content("jobs", context)


@page("jobs")
def job(visit: Visit, snapshot: Snapshot, number: int) -> Content:
    title = _("Job %(id)s") % {"id": number if number < 10**18 else "?"}
    found = insight.load(snapshot, [number] if number < 10**18 else [], whole=visit.sees_payloads)
    if not found:
        notice = _("There is no such job. It was never committed, or it ended and was not kept.")
        return Content("notice", {"notice": notice}, title, 404)
    [explained] = explanations.explain(snapshot, found)
    [one], failures = found, history.failures_of(number, layout.page_number(visit))
    context = {
        "job": one,
        "reason": job_list.reason_html(explained),
        "buttons": job_list.action_buttons(visit, one),
        "queue": QueueName(one.queue),
        "origins": [
            (kind, one.origin[kind], links.to(kind, key=one.origin[kind]))
            for kind in ("deploy", "recurring")
            if kind in one.origin
        ],
        "labels": job_list.label_links(one),
        "enqueued": Moment(one.enqueued_at, snapshot.now),
        "started": one.started_at and Moment(one.started_at, snapshot.now),
        "failures": [_attempt(snapshot, failure) for failure in failures.rows],
        "first_page": failures.number == 1,
        "last_page": not failures.has_more,
        "pager": layout.pager(visit, failures),
    }
    if visit.sees_payloads:
        context["arguments"] = payloads.arguments(one.payload or "")
        context["result"] = payloads.result(one.result) if one.state == "succeeded" else None
    return Content("job", context, title)


def _attempt(snapshot: Snapshot, failure: FailedEvent) -> dict[str, Any]:
    took = duration((failure.failed_at - failure.started_at).total_seconds(), exact=True)
    pattern = (
        _("Attempt %(n)s failed after %(time)s")
        if failure.spent
        else _("Attempt %(n)s was lost after %(time)s, and given back")
    )
    return {
        "failure": failure,
        "headline": pattern % {"n": number(failure.attempt), "time": took},
        "when": Moment(failure.failed_at, snapshot.now),
    }
