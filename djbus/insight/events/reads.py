"""Published events, and their deliveries."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from django.db.models import Exists, Max, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat

from djbus import actions
from djbus.conf.language import gettext as _
from djbus.events import topics
from djbus.insight.base.paging import PAGE_SIZE, Page
from djbus.insight.base.snapshot import Snapshot, among
from djbus.insight.base.wording import CAP, Count, JobId, Moment, Name, Phrase, say
from djbus.insight.jobs import edits
from djbus.insight.jobs.listing import LIVE_TABS
from djbus.insight.jobs.reasons import explain
from djbus.insight.jobs.reasons.explain import Explained
from djbus.models import Activity, DeadJob, Job, PublishedEvent, Step

# A search for part of a topic, or by a pattern, looks at this many of the newest events.
SEARCHED = 200_000
# A list sums up no more than this many of an event's deliveries.
_MOST_SUMMED = 20
_STATES = """
    SELECT j.id, j.state FROM djbus_job j WHERE j.id = ANY (%(ids)s::bigint[])
    UNION ALL SELECT f.id, f.outcome FROM djbus_finishedjob f WHERE f.id = ANY (%(ids)s::bigint[])
    UNION ALL SELECT d.id, 'dead' FROM djbus_deadjob d WHERE d.id = ANY (%(ids)s::bigint[])
"""


class Summary(NamedTuple):
    event: PublishedEvent
    # The states of its first deliveries, with "ended" for one that is no longer kept.
    states: list[str]
    # Whether a job's `receive` was given it.
    has_woken: bool


class Delivery(NamedTuple):
    subscriber: str
    job: int
    state: str
    phrase: Phrase
    explained: Explained | None


def _source(tab: str, subscriber: str) -> QuerySet[Any]:
    table = DeadJob.objects.all() if tab == "dead" else Job.objects.filter(state=tab)
    chosen = table.filter(Q(task=subscriber) if subscriber else Q(), event__isnull=False)
    return chosen.order_by("id")


def counts(subscriber: str) -> dict[str, Count]:
    found = {
        tab: Count.capped(_source(tab, subscriber)[: CAP + 1].count())
        for tab in (*LIVE_TABS, "dead")
    }
    live = [found[tab] for tab in LIVE_TABS]
    total = Count.capped(sum(one.value for one in live), more=any(one.more for one in live))
    return {"all": total, **found}


def backlog() -> Count | None:
    """Count all pending deliveries, or return None on a site that has no events."""
    live = Job.objects.filter(event__isnull=False).order_by("state", "id")[: CAP + 1].count()
    return Count.capped(live) if PublishedEvent.objects.exists() else None


def pending(snapshot: Snapshot, tab: str, subscriber: str, number: int) -> Page[Explained]:
    """Read a page of pending deliveries, the oldest first."""
    sources = (_source(one, subscriber) for one in (LIVE_TABS if tab == "all" else [tab]))
    end = number * PAGE_SIZE + 1
    ids = sorted(job for source in sources for job in source.values_list("id", flat=True)[:end])
    shown: Page[int] = Page.cut(ids, number)
    return shown.showing(list(explain.by_id(snapshot, shown.rows).values()))


def published(snapshot: Snapshot, search: str, number: int, size: int = PAGE_SIZE) -> Page[Summary]:
    """Read a page of published events, the newest first."""
    everything, end = PublishedEvent.objects.order_by("-id"), number * size + 1
    sources = _matching(everything, search) if search else [everything]
    ids = {event for source in sources for event in source.values_list("id", flat=True)[:end]}
    shown: Page[int] = Page.cut(sorted(ids, reverse=True), number, size)
    chosen = everything.filter(id__in=among(shown.rows)).defer("payload", "headers")
    events = list(chosen.annotate(has_woken=Exists(Step.objects.filter(event=OuterRef("id")))))
    firsts = [[job for _name, job in one.deliveries[:_MOST_SUMMED]] for one in events]
    jobs = [job for some in firsts for job in some]
    states: dict[int, str] = dict(snapshot.rows(_STATES, {"ids": jobs}))
    rows = [
        Summary(event, [states.get(job, "ended") for job in some], event.has_woken)
        for event, some in zip(events, firsts, strict=True)
    ]
    return shown.showing(rows)


def _matching(events: QuerySet[Any], search: str) -> list[QuerySet[Any]]:
    newest = events.filter(id__gt=(events.aggregate(top=Max("id"))["top"] or 0) - SEARCHED)
    alike = newest.filter(topic__icontains=search)
    with suppress(ValueError):
        if "*" in search or "#" in search:
            wild = {"*": r"\.[^.]+", "#": r"(\.[^.]+)*"}
            words = topics.read_pattern(search).split(".")
            regex = "".join(wild.get(word) or rf"\.{re.escape(word)}" for word in words)
            dotted = newest.alias(dotted=Concat(Value("."), "topic", output_field=TextField()))
            alike = dotted.filter(dotted__iregex=f"^{regex}$")
    by_id = events.filter(event_id__in=[search, search.lower()]).order_by()
    return [by_id, events.filter(topic=search), alike]


def woken(
    snapshot: Snapshot, event: PublishedEvent, number: int, size: int = PAGE_SIZE
) -> Page[Explained]:
    """Read a page of the jobs whose `receive` was given this event."""
    jobs = Step.objects.filter(event=event.id).order_by("job_id").values_list("job_id", flat=True)
    shown: Page[int] = Page.cut(jobs, number, size)
    return shown.showing(list(explain.by_id(snapshot, shown.rows).values()) if shown.rows else [])


def deliveries(
    snapshot: Snapshot, event: PublishedEvent, deliveries: Sequence[Sequence[Any]]
) -> list[Delivery]:
    """Say what happened to the event at each subscriber."""
    by_id = explain.by_id(snapshot, [job for _name, job in deliveries])
    made = []
    for name, job in deliveries:
        if (explained := by_id.get(job)) is None:
            gone = say(_("It ended, and its job is no longer kept."))
            made.append(Delivery(name, job, "ended", gone, None))
            continue
        phrase = explained.reason.phrase
        if explained.job.event != event.id:
            phrase = say(_("Its unique key made one job of this event and another.")) + phrase
        elif explained.job.task != name:
            phrase = say(_("Rerouted to %(name)s."), name=Name(explained.job.task)) + phrase
        for edit in edits.of(explained.job, snapshot.now)[:1]:
            phrase = edit.phrase + phrase
        made.append(Delivery(name, job, explained.job.state, phrase, explained))
    return made


def replays(snapshot: Snapshot, event: PublishedEvent) -> list[Phrase]:
    """Say who replayed the event and to whom, the newest first."""
    since = Activity.objects.filter(action=actions.REPLAY.name, at__gte=event.published_at)
    return [
        say(
            _("Replayed to %(subscriber)s by %(by)s %(when)s, as job %(job)s."),
            subscriber=Name(one.facts["subscriber"]),
            by=one.by,
            when=Moment(one.at, snapshot.now),
            job=JobId(one.facts["delivery"]),
        )
        for one in since.filter(facts__event=event.event_id).order_by("-at")[:PAGE_SIZE]
    ]
