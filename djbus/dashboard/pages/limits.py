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
from djbus.dashboard.components.tables import Cell, action_cell
from djbus.dashboard.layout import Content, page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, Name, duration, number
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


class LimitTable(tables.Table):
    caption = _("Limit keys")

    def cells(self, view: KeyView) -> list[Cell]:
        (kind, key), name = names.split(view.name), view.reference
        link = markup.link(links.to("jobs", key=name, deliveries=1), markup.words(Name(key)))
        shown = ([self._holder(name, holder)] for holder in view.holders.jobs)
        lines = format_html_join("", '<div class="bus-holder">{}</div>', shown)
        rest = view.holders.total - len(view.holders.jobs)
        more = gettext("and %(n)s more") % {"n": number(rest)} if rest else ""
        query = {"scope": "all", "state": "blocked", "key": name, "deliveries": 1}
        purge = buttons.button(actions.PURGE_WAITERS, key, **query)
        return [
            Cell(_("Key"), markup.with_aside(link, _KINDS.get(kind)), "bus-wide"),
            Cell(_("Usage"), view.usage, "bus-phrase"),
            Cell(_("Held by"), markup.with_aside(lines or None, more), "bus-sentence"),
            Cell(
                _("Waiting"),
                _waiting(self.snapshot, view.waiters, key=name),
                "bus-number",
            ),
            action_cell(purge if view.waiters.jobs else ""),
        ]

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


class UniqueTable(LimitTable):
    caption = _("Unique keys")

    def cells(self, view: KeyView) -> list[Cell]:
        key, _usage, holders, *_waiters = super().cells(view)
        return [key, Cell(pgettext_lazy("how long a key is held", "Held"), view.usage), holders]


class PausedTaskTable(tables.Table):
    caption = _("Paused tasks")


def _paused_tasks(visit: Visit, snapshot: Snapshot) -> PausedTaskTable:
    pauses = paused_tasks(snapshot)
    shown = layout.cut(visit, list(pauses), "tasks-page")
    waiting = waiters.on_each(snapshot, [names.of_task(task) for task in shown.rows])
    rows = [
        [
            Cell(_("Task"), markup.breakable(task), "bus-wide"),
            Cell(_("Why"), pauses[task].sentence(snapshot.now, "task"), "bus-sentence"),
            Cell(
                _("Waiting"),
                _waiting(snapshot, waiting[names.of_task(task)], task=task),
                "bus-number",
            ),
            action_cell(pause_button("task", task, is_paused=True, in_full=True)),
        ]
        for task in shown.rows
    ]
    return PausedTaskTable(visit, snapshot, shown.showing(rows), "tasks-page")


@page("locks")
def locks_page(visit: Visit, snapshot: Snapshot) -> Content:
    search, totals = visit.typed("q"), waiters.totals(snapshot)
    limited = locks.limit_keys(snapshot, search, layout.page_number(visit))
    unique = locks.unique_keys(snapshot, search, layout.page_number(visit, "unique-page"))
    context = {
        "search": search,
        "totals": totals,
        "slots_held": number(totals.slots_held),
        "oldest_wait": duration(max(snapshot.age(totals.oldest), 1)) if totals.oldest else None,
        "limit_keys": LimitTable(visit, snapshot, limited),
        "unique_keys": UniqueTable(visit, snapshot, unique, "unique-page"),
        "paused_tasks": _paused_tasks(visit, snapshot),
    }
    return Content("locks", context)
