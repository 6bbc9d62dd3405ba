"""Pending deliveries, the history of events, and the subscribers."""

from collections import Counter

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import deliveries, pauses
from djbus.dashboard.components import buttons, job_list, markup, tables
from djbus.dashboard.components.job_list import Tab
from djbus.dashboard.components.tables import column
from djbus.dashboard.layout import Content, page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, Moment, Name, QueueName, number
from djbus.insight.events import reads as event_reads
from djbus.insight.events import subscriptions
from djbus.insight.events.reads import Summary
from djbus.insight.events.subscriptions import SubscriberView
from djbus.insight.jobs.explain import Explained
from djbus.insight.jobs.listing import Page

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
    return format_html('<a href="{}">{}</a>', url, markup.dotted(text or markup.DASH))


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
        return deliveries.buttons_for(self.visit, record.job)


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
    queue = column(_("Queue"))
    backlog = column(_("Backlog"), "bus-number")
    failures = column(_("Failures, last hour"), "bus-number")
    dead = column(_("Dead"), "bus-number")
    status = column(_("Status"), "bus-sentence")
    actions = column(_("Actions"), "bus-actions")

    def render_name(self, value: str) -> SafeString:
        return format_html(
            '<a href="{}">{}</a>', links.to("events", subscriber=value), markup.breakable(value)
        )

    def render_patterns(self, value: list[str]) -> SafeString:
        return format_html_join("", "<div><code>{}</code></div>", ([one] for one in value))

    def render_queue(self, value: str) -> SafeString:
        return markup.words(QueueName(value))

    def render_failures(self, value: int) -> str:
        return number(value)

    def render_status(self, record: SubscriberView) -> SafeString:
        return markup.with_badge(record.status, record.phrase)

    def render_actions(self, record: SubscriberView) -> SafeString:
        name, is_paused = record.name, record.status == "paused"
        retire = buttons.button("retire", gettext("Retire"), name, subscriber=name)
        pause = pauses.subscriber_button(name, is_paused=is_paused)
        return format_html("{} {}", pause, retire if record.is_omitted else "")


@page("events")
def events_page(visit: Visit, snapshot: Snapshot) -> Content:
    tab = visit.typed("state").lower().replace("handling", "running")
    tab, subscriber, search = (
        tab if tab in _TABS else "all",
        visit.typed("subscriber"),
        visit.typed("q"),
    )
    pending = event_reads.pending(snapshot, tab, subscriber, layout.page_number(visit))
    counts = event_reads.counts(subscriber)
    past = event_reads.history(snapshot, search, layout.page_number(visit, "history-page"))
    history = HistoryTable(visit, past, "history-page")
    history.now = snapshot.now
    names: Page[str] = Page.cut(
        list(subscriptions.known(snapshot)), layout.page_number(visit, "subscribers-page")
    )
    described = names.showing(subscriptions.describe(snapshot, names.rows))
    context = {
        "tabs": [
            Tab(title, counts[one], links.here(visit.request, state=one, page=None), one == tab)
            for one, title in _TABS.items()
        ],
        "subscriber": subscriber,
        "search": search,
        "carried": [(name, visit.typed(name)) for name in _CARRIED if visit.typed(name)],
        "deliveries": DeliveryTable(visit, pending),
        "history": history,
        "subscribers": SubscriberTable(visit, described, "subscribers-page"),
    }
    return Content("events", context)
