"""The Locks page: the keys in use, and the paused tasks."""

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from djbus import actions
from djbus.conf.language import gettext, pgettext_lazy
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions.queues import pause_button
from djbus.dashboard.components import buttons, markup, tables
from djbus.dashboard.components.tables import column
from djbus.dashboard.layout import Content, page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, duration, number
from djbus.insight.limits import locks, waiters
from djbus.insight.limits.holders import Holder, paused_tasks
from djbus.insight.limits.locks import KeyView
from djbus.insight.limits.waiters import Waiters
from djbus.limits import names

_KINDS = {"concurrency": _("Concurrency"), "rate": _("Rate limit"), "order": _("Ordered")}


def _waiting(snapshot: Snapshot, found: Waiters, **chosen: str) -> SafeString:
    if not found.oldest:
        return markup.words(None)
    url = links.to("jobs", state="blocked", **chosen, deliveries=1)
    waited = gettext("for up to %(time)s") % {"time": duration(max(snapshot.age(found.oldest), 1))}
    return markup.with_aside(markup.link(url, found.jobs), waited)


class _KeyTable(tables.Table):
    def render_name(self, record: KeyView) -> SafeString:
        kind, key = names.split(record.name)
        link = format_html(
            '<a href="{}"><code>{}</code></a>', links.to("jobs", key=record.name, deliveries=1), key
        )
        return markup.with_aside(link, _KINDS.get(kind))

    def render_holders(self, record: KeyView) -> SafeString:
        shown = ([self._holder(record.name, holder)] for holder in record.holders.jobs)
        rest = record.holders.total - len(record.holders.jobs)
        more = gettext("and %(n)s more") % {"n": number(rest)} if rest else ""
        lines = format_html_join("", '<div class="bus-holder">{}</div>', shown)
        return markup.with_aside(lines or None, more)

    def _holder(self, name: str, holder: Holder) -> SafeString:
        facts = {
            "time": duration(max(self.snapshot.age(holder.since), 0)),
            "process": holder.process,
        }
        pattern = gettext("enqueued %(time)s ago")
        if holder.state == "dead":
            pattern = gettext("died %(time)s ago")
        elif holder.process:
            pattern = gettext("for %(time)s, in %(process)s")
        job = format_html("{} {}", markup.words(JobId(holder.id)), markup.badge(holder.state))
        about = gettext("the key of job %(id)s") % {"id": holder.id}
        release = buttons.button(actions.RELEASE, about, key=name, job=holder.id)
        said = markup.with_aside(job, pattern % facts)
        return format_html("<div>{}</div>{}", said, release if self.visit.may_operate else "")


class LimitTable(_KeyTable):
    caption = _("Limit keys")

    name = column(_("Key"), "bus-wide")
    usage = column(_("Usage"), "bus-phrase")
    holders = column(_("Held by"), "bus-sentence")
    waiters = column(_("Waiting"), "bus-number")
    actions = column(_("Actions"), "bus-actions")

    def render_waiters(self, record: KeyView) -> SafeString:
        return _waiting(self.snapshot, record.waiters, key=record.name)

    def render_actions(self, record: KeyView) -> SafeString:
        if not record.waiters.jobs:
            return SafeString()
        query = {"scope": "all", "state": "blocked", "key": record.name, "deliveries": 1}
        return buttons.button(actions.PURGE_WAITERS, names.split(record.name)[1], **query)


class UniqueTable(_KeyTable):
    caption = _("Unique keys")

    name = column(_("Key"), "bus-wide")
    usage = column(pgettext_lazy("how long a key is held", "Held"))
    holders = column(_("Held by"), "bus-sentence")


class PausedTaskTable(tables.Table):
    caption = _("Paused tasks")

    task = column(_("Task"), "bus-wide")
    why = column(_("Why"), "bus-sentence")
    waiters = column(_("Waiting"), "bus-number")
    actions = column(_("Actions"), "bus-actions")


def _paused_tasks(visit: Visit, snapshot: Snapshot) -> PausedTaskTable:
    pauses = paused_tasks(snapshot)
    shown = layout.cut(visit, list(pauses), "tasks-page")
    waiting = waiters.on_each(snapshot, [names.of_task(task) for task in shown.rows])
    rows = [
        {
            "task": markup.breakable(task),
            "why": pauses[task].sentence(snapshot.now, "task"),
            "waiters": _waiting(snapshot, waiting[names.of_task(task)], task=task),
            "actions": pause_button("task", task, is_paused=True, in_full=True),
        }
        for task in shown.rows
    ]
    return PausedTaskTable(visit, shown.showing(rows), "tasks-page")


@page("locks")
def locks_page(visit: Visit, snapshot: Snapshot) -> Content:
    search, totals = visit.typed("q"), waiters.totals(snapshot)
    limited = locks.limit_keys(snapshot, search, layout.page_number(visit))
    unique = locks.unique_keys(snapshot, search, layout.page_number(visit, "unique-page"))
    limit_table = LimitTable(visit, limited)
    unique_table = UniqueTable(visit, unique, "unique-page")
    limit_table.snapshot = unique_table.snapshot = snapshot
    context = {
        "search": search,
        "totals": totals,
        "slots_held": number(totals.slots_held),
        "oldest_wait": duration(max(snapshot.age(totals.oldest), 1)) if totals.oldest else None,
        "limit_keys": limit_table,
        "unique_keys": unique_table,
        "paused_tasks": _paused_tasks(visit, snapshot),
    }
    return Content("locks", context)
