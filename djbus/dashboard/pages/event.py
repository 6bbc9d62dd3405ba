"""One event: its payload, and what happened at each subscriber."""

from django.utils.html import format_html

from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import deliveries
from djbus.dashboard.components import buttons, markup, tables
from djbus.dashboard.components.tables import column
from djbus.dashboard.layout import Content, page
from djbus.events import topics
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, Moment, say
from djbus.insight.events import reads as event_reads
from djbus.insight.events import subscriptions
from djbus.insight.events.reads import Fate
from djbus.insight.jobs import payloads
from djbus.insight.jobs.listing import Page
from djbus.models import PublishedEvent


class FateTable(tables.Table):
    caption = _("Subscribers")

    subscriber = column(_("Subscriber"), "bus-wide")
    job = column(_("Job"))
    fate = column(_("What happened"), "bus-sentence")
    actions = column(_("Actions"), "bus-actions")


@page("events")
def event(visit: Visit, snapshot: Snapshot, number: int) -> Content:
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
    shown: Page[list[object]] = Page.cut([*found.deliveries, *others], layout.page_number(visit))
    fates = event_reads.fates(snapshot, found, [one for one in shown.rows if one[1]])
    missed = say(gettext("It matches the topic, but did not get this event."))
    fates += [Fate(str(name), 0, "unrouted", missed, None) for name, job in shown.rows if not job]
    replayable = known.keys() | names.keys()
    rows = [_row(visit, found, fate, can_replay=fate.subscriber in replayable) for fate in fates]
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


def _row(visit: Visit, event: PublishedEvent, fate: Fate, *, can_replay: bool) -> dict[str, object]:
    name = fate.subscriber
    replay = buttons.button("replay", gettext("Replay"), name, event=event.id, subscriber=name)
    lack = "" if can_replay else gettext("It cannot be replayed: no code declares this subscriber.")
    own = deliveries.buttons_for(visit, fate.explained.job) if fate.explained else ""
    said = markup.with_badge(fate.state, fate.phrase)
    return {
        "subscriber": markup.breakable(name),
        "job": JobId(fate.job) if fate.explained else fate.job or None,
        "fate": markup.with_aside(said, lack),
        "actions": format_html("{} {}", own, replay if can_replay else ""),
    }
