from collections.abc import Sequence
from typing import Any

from django.http import Http404
from django.utils.safestring import SafeString

from djbus.conf import values
from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions.queues import pause_button
from djbus.dashboard.components import charts, fair_key_table, job_list, markup, tables
from djbus.dashboard.components.tables import Cell, action_cell
from djbus.dashboard.layout import Content, page
from djbus.insight.base.paging import Page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import QueueName, amount, duration, number
from djbus.insight.jobs import filters, listing
from djbus.insight.queues import reads
from djbus.insight.queues.reads import QueueState
from djbus.insight.statistics.reads import recent_attempts


class QueueTable(tables.Table):
    caption = _("Queues")


def _sparkline(attempts: Sequence[int]) -> SafeString:
    label = gettext("Attempts that ended in the last 30 minutes: %(n)s")
    return charts.sparkline(attempts, label % {"n": number(sum(attempts))})


def _pause_button(state: QueueState) -> SafeString:
    return pause_button("queue", state.name, is_paused=bool(state.pause))


def queue_table(
    visit: Visit, snapshot: Snapshot, shown: Sequence[QueueState] | Page[QueueState]
) -> QueueTable:
    states: Any = shown.rows if isinstance(shown, Page) else shown
    names = [state.name for state in states]
    depths, recent = reads.depths(snapshot, names), recent_attempts(snapshot, names)
    rows = [
        [
            Cell(_("Queue"), QueueName(state.name), "bus-wide bus-name"),
            Cell(_("Status"), markup.badge(state.status)),
            Cell(_("What is happening"), state.sentence(), "bus-sentence"),
            Cell(_("Ready"), depths[state.name], "bus-number"),
            Cell(_("Oldest wait"), duration(state.waited) if state.oldest else None, "bus-number"),
            Cell(_("Attempts a minute"), amount(round(state.rate * 60, 1)), "bus-number"),
            Cell(_("Last 30 min"), _sparkline(recent[state.name])),
            action_cell(_pause_button(state)),
        ]
        for state in states
    ]
    return QueueTable(visit, snapshot, shown.showing(rows) if isinstance(shown, Page) else rows)


@page("queues")
def queues_page(visit: Visit, snapshot: Snapshot) -> Content:
    shown = layout.cut(visit, reads.worst_first(snapshot))
    return Content("queues", {"queues": queue_table(visit, snapshot, shown)})


@page("queues")
def queue_page(visit: Visit, snapshot: Snapshot, token: str) -> Content:
    try:
        state = reads.named(snapshot, values.name(links.queue_of(token)))
    except ValueError:
        raise Http404 from None
    chosen = filters.read(snapshot, visit.request.GET.dict()).within(state.name)
    jobs = job_list.read_with_tabs(visit, snapshot, chosen)
    live = [jobs["counts"][one] for one in listing.LIVE_TABS]
    narrowed = set(chosen.given) != {"queue"}
    context = {
        **jobs,
        "queue": state,
        "fair_keys": fair_key_table.read(visit, snapshot, state.name),
        "ready": reads.depths(snapshot, [state.name])[state.name],
        "waited": duration(state.waited) if state.oldest else None,
        "rate": amount(round(state.rate * 60, 1)),
        "pause_button": _pause_button(state),
        # On a large site a count may not have seen every job, and then both are offered.
        "may_have_jobs": narrowed or any(live),
        "may_be_empty": not (narrowed or state.oldest or any(count.value for count in live)),
        "filtered": narrowed,
    }
    return Content("queue", context, gettext("Queue %(name)s") % {"name": state.name})
