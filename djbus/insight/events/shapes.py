"""The JSON of published events and of subscribers."""

from collections import Counter

from djbus.exceptions import EventNotFound
from djbus.insight.base import inputs
from djbus.insight.base.paging import Paging, counted
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Count, Moment
from djbus.insight.events import reads, subscriptions
from djbus.insight.jobs import payloads
from djbus.models import PublishedEvent


def page(snapshot: Snapshot, search: object, paging: Paging) -> Shape:
    """List published events, the newest first."""
    text = inputs.search(search)
    shown = reads.published(snapshot, text, *paging)
    items = (
        {
            **_event(snapshot, event),
            "subscribers": len(event.deliveries),
            "states": Counter(states),
            "woke_jobs": has_woken,
        }
        for event, states, has_woken in shown.rows
    )
    return paging.shape(shown, items, None if text else counted(PublishedEvent.objects.all()))


def one(snapshot: Snapshot, event_id: object, paging: Paging, *, with_payloads: bool) -> Shape:
    """Describe an event, with a page of its deliveries and of the jobs that it woke."""
    text = inputs.name("id of an event", event_id)
    spellings = (PublishedEvent.objects.filter(event_id=each) for each in (text, text.lower()))
    if (event := next((each for found in spellings for each in found), None)) is None:
        raise EventNotFound(
            f"There is no event {text!r}. It was never committed, or it is no longer kept."
        )
    shown = paging.cut(event.deliveries)
    deliveries = (
        {"subscriber": one.subscriber, "job": one.job, "state": one.state, "text": one.phrase}
        for one in reads.deliveries(snapshot, event, shown.rows)
    )
    woken = reads.woken(snapshot, event, *paging)
    jobs = (
        {"job": job.id, "task": job.task, "state": job.state, "text": reason.phrase}
        for job, reason in woken.rows
    )
    made = _event(snapshot, event)
    if with_payloads:
        made.update(payload=payloads.result(event.payload), headers=payloads.result(event.headers))
    return {
        **made,
        "deliveries": paging.shape(shown, deliveries, Count.capped(len(event.deliveries))),
        "replays": reads.replays(snapshot, event),
        "woke": paging.shape(woken, jobs),
    }


def subscriber_page(snapshot: Snapshot, paging: Paging) -> Shape:
    known = list(subscriptions.known(snapshot))
    shown = paging.cut(known)
    items = (
        {
            "name": view.name,
            "patterns": view.patterns,
            "queue": view.queue,
            "status": view.status,
            "text": view.phrase,
            "pending": view.backlog,
            "dead": view.dead,
            "failures_last_hour": view.failures,
        }
        for view in subscriptions.describe(snapshot, shown.rows)
    )
    return paging.shape(shown, items, Count.capped(len(known)))


def _event(snapshot: Snapshot, event: PublishedEvent) -> Shape:
    return {
        "id": event.event_id,
        "topic": event.topic,
        "published_at": Moment(event.published_at, snapshot.now),
        "replayed_from": event.replayed_from,
    }
