"""The Events page, the page of one event, and the Outbox page."""

from collections import Counter

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from djbus import actions, conf
from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions.events import delivery_buttons
from djbus.dashboard.actions.queues import pause_button
from djbus.dashboard.components import buttons, job_list, markup, tables
from djbus.dashboard.components.tables import column
from djbus.dashboard.layout import Content, page
from djbus.events import topics
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, Moment, Name, QueueName, duration, number, say
from djbus.insight.events import outboxes, reads, subscriptions
from djbus.insight.events.outboxes import OutboxView
from djbus.insight.events.reads import Fate, Summary
from djbus.insight.events.subscriptions import SubscriberView
from djbus.insight.jobs import payloads
from djbus.insight.jobs.explain import Explained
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
    url = links.to("event", number or 0)
    return markup.link(url, markup.dotted(text or markup.DASH))


class DeliveryTable(tables.Table):
    caption = _("Pending deliveries")

    id = column(_("Job"), "bus-id")
    topic = column(_("Topic"), "bus-wide bus-token")
    subscriber = column(_("Subscriber"), "bus-wide")
    attempts = column(_("Attempts"), "bus-number")
    reason = column(_("Reason"), "bus-sentence")
    actions = column(_("Actions"), "bus-actions")

    def render_id(self, record: Explained) -> SafeString:
        return markup.words(JobId(record.job.id))

    def render_topic(self, record: Explained) -> SafeString:
        return event_link(record.job.event, record.job.topic)

    def render_subscriber(self, record: Explained) -> SafeString:
        return markup.breakable(record.job.task)

    def render_attempts(self, record: Explained) -> str:
        return job_list.attempts_of(record.job)

    def render_reason(self, record: Explained) -> SafeString:
        return format_html("{} {}", markup.badge(record.job.state), job_list.reason_html(record))

    def render_actions(self, record: Explained) -> SafeString:
        return delivery_buttons(self.visit, record.job)


class HistoryTable(tables.Table):
    caption = _("History")
    anchor = "history"

    when = column(_("Published"), "bus-time")
    topic = column(_("Topic"), "bus-wide bus-token")
    id = column(_("Id"), "bus-wide bus-token")
    states = column(_("Deliveries"), "bus-sentence")

    def render_when(self, record: Summary) -> SafeString:
        return markup.words(Moment(record.event.published_at, self.now))

    def render_topic(self, record: Summary) -> SafeString:
        link = event_link(record.event.id, record.event.topic)
        return markup.with_aside(link, record.event.replayed_from and gettext("A replay"))

    def render_id(self, record: Summary) -> SafeString:
        return markup.words(Name(record.event.event_id))

    def render_states(self, record: Summary) -> SafeString:
        if not record.states:
            return markup.with_badge("unrouted", gettext("No subscriber matched."))
        tally = ((markup.badge(state), number(n)) for state, n in Counter(record.states).items())
        rest = len(record.event.deliveries) - len(record.states)
        more = gettext("and %(n)s more") % {"n": number(rest)} if rest else ""
        return format_html("{} {}", format_html_join(" ", "{} {}", tally), more)


class SubscriberTable(tables.Table):
    caption = _("Subscribers")
    anchor = "subscribers"

    name = column(_("Subscriber"), "bus-wide")
    patterns = column(_("Patterns"), "bus-token")
    queue = column(_("Queue"), show=QueueName)
    backlog = column(_("Backlog"), "bus-number")
    failures = column(_("Failures, last hour"), "bus-number", show=number)
    dead = column(_("Dead"), "bus-number")
    status = column(_("Status"), "bus-sentence")
    actions = column(_("Actions"), "bus-actions")

    def render_name(self, value: str) -> SafeString:
        return markup.link(links.to("events", subscriber=value), markup.breakable(value))

    def render_patterns(self, value: list[str]) -> SafeString:
        return format_html_join("", "<div><code>{}</code></div>", ([one] for one in value))

    def render_status(self, record: SubscriberView) -> SafeString:
        return markup.with_badge(record.status, record.phrase)

    def render_actions(self, record: SubscriberView) -> SafeString:
        name, is_paused = record.name, record.status == "paused"
        retire = buttons.button(actions.RETIRE, name, subscriber=name)
        pause = pause_button("subscriber", name, is_paused=is_paused)
        return format_html("{} {}", pause, retire if record.is_omitted else "")


@page("events")
def events_page(visit: Visit, snapshot: Snapshot) -> Content:
    tab = visit.typed("state").lower().replace("handling", "running")
    tab = tab if tab in _TABS else "all"
    subscriber, search = visit.typed("subscriber"), visit.typed("q")
    pending = reads.pending(snapshot, tab, subscriber, layout.page_number(visit))
    counts = reads.counts(subscriber)
    past = reads.history(snapshot, search, layout.page_number(visit, "history-page"))
    history = HistoryTable(visit, past, "history-page")
    history.now = snapshot.now
    names = layout.cut(visit, list(subscriptions.known(snapshot)), "subscribers-page")
    described = names.showing(subscriptions.describe(snapshot, names.rows))
    context = {
        "tabs": job_list.state_tabs(visit, _TABS, counts, tab),
        "subscriber": subscriber,
        "search": search,
        "carried": [(name, visit.typed(name)) for name in _CARRIED if visit.typed(name)],
        "deliveries": DeliveryTable(visit, pending),
        "history": history,
        "subscribers": SubscriberTable(visit, described, "subscribers-page"),
    }
    return Content("events", context)


class FateTable(tables.Table):
    caption = _("Subscribers")

    subscriber = column(_("Subscriber"), "bus-wide")
    job = column(_("Job"))
    fate = column(_("What happened"), "bus-sentence")
    actions = column(_("Actions"), "bus-actions")


@page("events")
def event_page(visit: Visit, snapshot: Snapshot, number: int) -> Content:
    found = PublishedEvent.objects.filter(id=number if number < 10**18 else 0).first()
    if found is None:
        notice = gettext("There is no such event. It was never committed, or it is no longer kept.")
        return Content("notice", {"notice": notice}, gettext("Event"), 404)
    known, had = subscriptions.known(snapshot), {name for name, _job in found.deliveries}
    # A delivery under a former name is that subscriber's.
    names = {former: name for name, one in known.items() for former in one.former_names}
    had |= {names[name] for name in had if name in names}
    matcher = topics.Matcher((name, one.definition["patterns"]) for name, one in known.items())
    others: list[list[object]] = [
        [name, None] for name in matcher.match(found.topic) if name not in had
    ]
    shown = layout.cut(visit, [*found.deliveries, *others])
    fates = reads.fates(snapshot, found, [one for one in shown.rows if one[1]])
    missed = say(gettext("It matches the topic, but did not get this event."))
    fates += [Fate(str(name), 0, "unrouted", missed, None) for name, job in shown.rows if not job]
    replayable = known.keys() | names.keys()
    rows = [
        _fate_row(visit, found, fate, can_replay=fate.subscriber in replayable) for fate in fates
    ]
    context = {
        "event": found,
        "published": Moment(found.published_at, snapshot.now),
        "original": found.replayed_from and links.to("events", q=found.replayed_from),
        "fates": FateTable(visit, shown.showing(rows)),
    }
    if visit.sees_payloads:
        context["payload"] = payloads.result(found.payload)
        context["headers"] = found.headers != "{}" and payloads.result(found.headers)
    return Content("event", context, gettext("Event %(topic)s") % {"topic": found.topic})


def _fate_row(
    visit: Visit, event: PublishedEvent, fate: Fate, *, can_replay: bool
) -> dict[str, object]:
    name = fate.subscriber
    replay = buttons.button(actions.REPLAY, name, event=event.id, subscriber=name)
    lack = "" if can_replay else gettext("It cannot be replayed: no code declares this subscriber.")
    own = delivery_buttons(visit, fate.explained.job) if fate.explained else ""
    said = markup.with_badge(fate.state, fate.phrase)
    return {
        "subscriber": markup.breakable(name),
        "job": JobId(fate.job) if fate.explained else fate.job or None,
        "fate": markup.with_aside(said, lack),
        "actions": format_html("{} {}", own, replay if can_replay else ""),
    }


class PendingTable(tables.Table):
    caption = _("The oldest pending events")

    topic = column(_("Topic"), "bus-wide bus-token")
    id = column(_("Id"), "bus-wide bus-token")
    waited = column(_("Waited"), "bus-number")


def _outbox(visit: Visit, index: int, view: OutboxView) -> dict[str, object]:
    rows = [
        {"topic": one.topic, "id": Name(one.event_id), "waited": duration(one.waited)}
        for one in view.events
    ]
    table = PendingTable(visit, rows)
    table.key += str(index)
    return {"view": view, "waited": duration(view.waited) if rows else None, "table": table}


@page("outbox")
def outbox_page(visit: Visit, snapshot: Snapshot) -> Content:
    found = [_outbox(visit, *one) for one in enumerate(outboxes.read(snapshot))]
    return Content("outbox", {"outboxes": found, "database": conf.current().database})
