"""The Batches page, and the page of one batch."""

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions.workflows import batch_buttons
from djbus.dashboard.components import job_list, markup, tables
from djbus.dashboard.components.tables import Cell, action_cell
from djbus.dashboard.layout import Content, page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, Moment, Name, duration, say
from djbus.insight.base.wording import number as in_digits
from djbus.insight.jobs import filters
from djbus.insight.workflows import batch_reasons, batches
from djbus.insight.workflows.batches import BatchView, Callback
from djbus.streams.handle import stream

_TABS = {"all": _("All"), "open": _("Open"), "finished": _("Finished")}
_INNER_PAGE = "inner-page"
# The least width of a part of the bar, out of 1,000, so that one dead job in a million is seen.
_THINNEST = 8


def _link(batch: BatchView) -> SafeString:
    title = batch.name or gettext("Batch %(id)s") % {"id": batch.id}
    return markup.link(links.to("batch", batch.id), title)


def _progress(batch: BatchView) -> SafeString:
    """A bar, which screen readers skip, and words that say the same."""
    counts = {"good": batch.succeeded, "bad": batch.dead, "quiet": batch.dropped}
    spare = 1000 - _THINNEST * sum(map(bool, [*counts.values(), batch.pending]))
    parts, start = [], 0
    for tone, count in counts.items():
        if count > 0:
            width = _THINNEST + round(spare * count / batch.total)
            parts.append((tone, start, width))
            start += width
    pattern = gettext("%(n)s of %(total)s ended (%(percent)s%%)")
    ended = {"n": in_digits(batch.ended), "total": in_digits(batch.total), "percent": batch.percent}
    return format_html(
        '<svg class="bus-progress" viewBox="0 0 1000 1" preserveAspectRatio="none" '
        'aria-hidden="true">{}</svg><span class="bus-aside">{}</span>',
        format_html_join("", '<rect class="bus-bar bus-{}" x="{}" width="{}" height="1"/>', parts),
        pattern % ended,
    )


class BatchTable(tables.Table):
    caption = _("Batches")

    def cells(self, batch: BatchView) -> list[Cell]:
        name = markup.with_aside(_link(batch), batch.name and f"#{batch.id}")
        return [
            Cell(_("Batch"), name, "bus-wide bus-batch"),
            Cell(_("Status"), markup.badge(batch.status)),
            Cell(_("Progress"), _progress(batch), "bus-wide bus-meter"),
            Cell(_("Failed"), in_digits(batch.dead + batch.dropped), "bus-number"),
            Cell(_("Rate"), batch_reasons.pace(batch), "bus-time"),
            Cell(_("Time left"), batch_reasons.time_left(self.snapshot, batch), "bus-time"),
            Cell(_("Created"), Moment(batch.created_at, batch.now), "bus-time"),
            action_cell(batch_buttons(batch)),
        ]


class CallbackTable(tables.Table):
    caption = _("Callbacks")

    def cells(self, callback: Callback) -> list[Cell]:
        return [
            Cell(_("Callback"), Name(callback.kind)),
            Cell(_("Task"), markup.breakable(callback.task), "bus-wide"),
            Cell(_("Status"), markup.badge(callback.status)),
            Cell(_("Job"), _job_of(callback), "bus-sentence"),
        ]


def _job_of(callback: Callback) -> object:
    """The callback's job, or why it has none."""
    if callback.job:
        link = markup.words(say(gettext("Job %(id)s"), id=JobId(callback.job.id)))
        return markup.spaced([link, markup.badge(callback.job.state)])
    if callback.job_id:
        return gettext("Job %(id)s is no longer kept.") % {"id": callback.job_id}
    if callback.status == "not_needed":
        return {
            "on_success": gettext("A job was cancelled, discarded or expired."),
            "on_failure": gettext("Every job succeeded."),
        }[callback.kind]
    when = {
        "on_success": gettext("It fires once every job has succeeded."),
        "on_failure": gettext("It fires once all jobs have ended, if some did not succeed."),
        "on_finish": gettext("It fires once all jobs have ended."),
    }
    return when[callback.kind] if callback.status == "waiting" else None


@page("batches")
def batches_page(visit: Visit, snapshot: Snapshot) -> Content:
    typed = visit.request.GET.get("state", "").strip().lower()
    tab, counts = typed if typed in _TABS else "all", batches.counts()
    shown = batches.page(snapshot, tab, layout.page_number(visit))
    tabs = job_list.state_tabs(visit, _TABS, counts, tab)
    table = BatchTable(visit, snapshot, shown)
    return Content("batches", {"tabs": tabs, "table": table, "shown": shown})


@page("batches")
def batch_page(visit: Visit, snapshot: Snapshot, number: int) -> Content:
    title = gettext("Batch %(id)s") % {"id": number if number < 10**18 else "?"}
    if not (found := batches.load(snapshot, [number])):
        notice = gettext("There is no such batch. It was never committed, or is no longer kept.")
        return Content("notice", {"notice": notice}, title, 404)
    [one] = found
    chosen = filters.read(snapshot, {**visit.request.GET.dict(), "batch": number})
    jobs = job_list.read_with_tabs(visit, snapshot, chosen)
    inside = batches.inside(snapshot, one, layout.page_number(visit, _INNER_PAGE))
    inner = BatchTable(visit, snapshot, inside, _INNER_PAGE)
    inner.anchor = "inner"
    figures = {
        _("Jobs"): one.total,
        _("Pending"): one.pending,
        _("Succeeded"): one.succeeded,
        _("Dead"): one.dead,
        _("Cancelled, discarded or expired"): one.dropped,
    }
    times = {
        _("Rate"): batch_reasons.pace(one),
        _("Time left"): batch_reasons.time_left(snapshot, one),
        _("Created"): Moment(one.created_at, snapshot.now),
        _("Took"): one.took is not None and duration(one.took, exact=True),
    }
    context = {
        **jobs,
        "batch": one,
        "watch": layout.watch_marker(visit, stream(batch=number)),
        "reason": batch_reasons.explain(snapshot, one),
        "progress": _progress(one),
        "facts": [(name, in_digits(count)) for name, count in figures.items()]
        + [(name, value) for name, value in times.items() if value],
        "outer": [_link(outer) for outer in batches.load(snapshot, [one.parent or 0])],
        "buttons": visit.may_operate and batch_buttons(one),
        "callbacks": CallbackTable(visit, snapshot, batches.callbacks(snapshot, one)),
        "inner": inner,
        "dead": jobs["counts"]["dead"],
        "dead_url": links.to("dlq", **chosen.given),
        "filtered": set(chosen.given) != {"batch"},
    }
    return Content("batch", context, f"{title}: {one.name}" if one.name else title)
