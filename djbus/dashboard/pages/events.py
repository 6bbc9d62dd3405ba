"""The Events page, the page of one event, and the Outbox page."""

from collections import Counter
from typing import Any

from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from djbus import actions, conf
from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions.events import delivery_buttons
from djbus.dashboard.actions.queues import pause_button
from djbus.dashboard.components import buttons, job_list, markup, tables
from djbus.dashboard.components.tables import Cell, action_cell
from djbus.dashboard.layout import Content, page
from djbus.events import topics
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, Moment, Name, QueueName, duration, number, say
from djbus.insight.events import outboxes, reads, subscriptions
from djbus.insight.events.reads import Delivery, Summary
from djbus.insight.events.subscriptions import SubscriberView
from djbus.insight.jobs import payloads
from djbus.insight.jobs.reasons.explain import Explained
from djbus.models import PublishedEvent

_TABS = {
    "all": _("All"),
    "ready": _("Ready"),
    "scheduled": _("Scheduled"),
    "running": _("Handling"),
    "retrying": _("Retrying"),
    "blocked": _("Blocked"),
    "dead": _("Dead"),
}
_CARRIED = ("state", "subscriber")


def event_link(number: int | None, text: str | None) -> SafeString:
    return markup.link(links.to("event", number or 0), markup.dotted(text or markup.DASH))


class DeliveryTable(tables.Table):
    caption = _("Pending deliveries")

    def cells(self, record: Explained) -> list[Cell]:
        job = record.job
        reason = markup.with_badge(job.state, job_list.reason_html(record))
        return [
            Cell(_("Job"), JobId(job.id), "bus-id"),
            Cell(_("Topic"), event_link(job.event, job.topic), "bus-wide bus-token"),
            Cell(_("Subscriber"), markup.breakable(job.task), "bus-wide"),
            Cell(_("Attempts"), job_list.attempts_of(job), "bus-number"),
            Cell(_("Reason"), reason, "bus-sentence"),
            action_cell(delivery_buttons(self.visit, job)),
        ]


class HistoryTable(tables.Table):
    caption = _("History")
    anchor = "history"

    def cells(self, summary: Summary) -> list[Cell]:
        event = summary.event
        link = event_link(event.id, event.topic)
        topic = markup.with_aside(link, event.replayed_from and gettext("A replay"))
        return [
            Cell(_("Published"), self.when(event.published_at), "bus-time"),
            Cell(_("Topic"), topic, "bus-wide bus-token"),
            Cell(_("Id"), Name(event.event_id), "bus-wide bus-token"),
            Cell(_("Deliveries"), _tally(summary), "bus-sentence"),
        ]


def _tally(summary: Summary) -> SafeString:
    if not summary.states and not summary.has_woken:
        return markup.with_badge("unrouted", gettext("No subscriber matched."))
    tally = (markup.with_badge(state, number(n)) for state, n in Counter(summary.states).items())
    rest = len(summary.event.deliveries) - len(summary.states)
    more = gettext("and %(n)s more") % {"n": number(rest)} if rest else ""
    return markup.spaced([*tally, more, gettext("It woke a job.") if summary.has_woken else ""])


class SubscriberTable(tables.Table):
    caption = _("Subscribers")
    anchor = "subscribers"

    def cells(self, subscriber: SubscriberView) -> list[Cell]:
        name = subscriber.name
        patterns = format_html_join("", "<div><code>{}</code></div>", zip(subscriber.patterns))
        retire = buttons.button(actions.RETIRE, name, subscriber=name)
        pause = pause_button("subscriber", name, is_paused=subscriber.status == "paused")
        link = markup.link(links.to("events", subscriber=name), markup.breakable(name))
        status = markup.with_badge(subscriber.status, subscriber.phrase)
        return [
            Cell(_("Subscriber"), link, "bus-wide"),
            Cell(_("Patterns"), patterns, "bus-token"),
            Cell(_("Queue"), QueueName(subscriber.queue)),
            Cell(_("Backlog"), subscriber.backlog, "bus-number"),
            Cell(_("Failures, last hour"), number(subscriber.failures), "bus-number"),
            Cell(_("Dead"), subscriber.dead, "bus-number"),
            Cell(_("Status"), status, "bus-sentence"),
            action_cell(markup.spaced([pause, retire if subscriber.is_omitted else ""])),
        ]


@page("events")
def events_page(visit: Visit, snapshot: Snapshot) -> Content:
    tab = visit.typed("state").lower().replace("handling", "running")
    tab = tab if tab in _TABS else "all"
    subscriber, search = visit.typed("subscriber"), visit.typed("q")
    pending = reads.pending(snapshot, tab, subscriber, layout.page_number(visit))
    counts = reads.counts(subscriber)
    past = reads.published(snapshot, search, layout.page_number(visit, "history-page"))
    names = layout.cut(visit, list(subscriptions.known(snapshot)), "subscribers-page")
    described = names.showing(subscriptions.describe(snapshot, names.rows))
    context = {
        "tabs": job_list.state_tabs(visit, _TABS, counts, tab),
        "subscriber": subscriber,
        "search": search,
        "carried": [(name, visit.typed(name)) for name in _CARRIED if visit.typed(name)],
        "deliveries": DeliveryTable(visit, snapshot, pending),
        "history": HistoryTable(visit, snapshot, past, "history-page"),
        "subscribers": SubscriberTable(visit, snapshot, described, "subscribers-page"),
    }
    return Content("events", context)


class OutcomeTable(tables.Table):
    caption = _("Subscribers")


class WokenTable(tables.Table):
    caption = _("Jobs that it woke")

    def cells(self, record: Any) -> list[Cell]:
        job, reason = record
        return [
            Cell(_("Job"), JobId(job.id)),
            Cell(_("Task"), markup.breakable(job.task), "bus-wide"),
            Cell(_("What happened"), markup.with_badge(job.state, reason), "bus-sentence"),
        ]


@page("events")
def event_page(visit: Visit, snapshot: Snapshot, number: int) -> Content:
    found = PublishedEvent.objects.filter(id=number if number < 10**18 else 0).first()
    if found is None:
        notice = gettext("There is no such event. It was never committed, or it is no longer kept.")
        return Content("notice", {"notice": notice}, gettext("Event"), 404)
    known, had = subscriptions.known(snapshot), {name for name, _job in found.deliveries}
    # A delivery under a subscriber's former name counts as delivered to that subscriber.
    names = {former: name for name, one in known.items() for former in one.former_names}
    had |= {names[name] for name in had if name in names}
    matcher = topics.Matcher((name, one.definition["patterns"]) for name, one in known.items())
    others: list[list[object]] = [
        [name, None] for name in matcher.match(found.topic) if name not in had
    ]
    shown = layout.cut(visit, [*found.deliveries, *others])
    deliveries = reads.deliveries(snapshot, found, [one for one in shown.rows if one[1]])
    missed = say(gettext("It matches the topic, but did not get this event."))
    deliveries += [
        Delivery(str(name), 0, "unrouted", missed, None) for name, job in shown.rows if not job
    ]
    replayable = known.keys() | names.keys()
    rows = [
        _outcome_row(visit, found, delivery, can_replay=delivery.subscriber in replayable)
        for delivery in deliveries
    ]
    woken = reads.woken(snapshot, found, layout.page_number(visit, "woke-page"))
    context = {
        "woken": WokenTable(visit, snapshot, woken, "woke-page"),
        "event": found,
        "replays": reads.replays(snapshot, found),
        "published": Moment(found.published_at, snapshot.now),
        "original": found.replayed_from and links.to("events", q=found.replayed_from),
        "deliveries": OutcomeTable(visit, snapshot, shown.showing(rows)),
    }
    if visit.sees_payloads:
        context["payload"] = payloads.result(found.payload)
        context["headers"] = found.headers != "{}" and payloads.result(found.headers)
    return Content("event", context, gettext("Event %(topic)s") % {"topic": found.topic})


def _outcome_row(
    visit: Visit, event: PublishedEvent, delivery: Delivery, *, can_replay: bool
) -> list[Cell]:
    name = delivery.subscriber
    replay = buttons.button(actions.REPLAY, name, event=event.id, subscriber=name)
    lack = "" if can_replay else gettext("It cannot be replayed: no code declares this subscriber.")
    own = delivery_buttons(visit, delivery.explained.job) if delivery.explained else ""
    said = markup.with_badge(delivery.state, delivery.phrase)
    return [
        Cell(_("Subscriber"), markup.breakable(name), "bus-wide"),
        Cell(_("Job"), JobId(delivery.job) if delivery.explained else delivery.job or None),
        Cell(_("What happened"), markup.with_aside(said, lack), "bus-sentence"),
        action_cell(markup.spaced([own, replay if can_replay else ""])),
    ]


class PendingTable(tables.Table):
    caption = _("The oldest pending events")

    def cells(self, event: Any) -> list[Cell]:
        return [
            Cell(_("Topic"), event.topic, "bus-wide bus-token"),
            Cell(_("Id"), Name(event.event_id), "bus-wide bus-token"),
            Cell(_("Waited"), duration(event.waited), "bus-number"),
        ]


@page("outbox")
def outbox_page(visit: Visit, snapshot: Snapshot) -> Content:
    found = []
    for index, view in enumerate(outboxes.read(snapshot)):
        table = PendingTable(visit, snapshot, view.events)
        table.key += str(index)
        found.append((view, duration(view.waited) if view.events else None, table))
    return Content("outbox", {"outboxes": found, "database": conf.current().database})
