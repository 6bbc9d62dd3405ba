"""The Deploy and Recurring pages."""

from collections.abc import Callable, Sequence
from datetime import UTC
from functools import partial
from typing import Any

from django.utils.formats import date_format
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from djbus import actions
from djbus.conf.language import gettext, pgettext_lazy
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions.entries import entry_buttons
from djbus.dashboard.components import buttons, markup, tables
from djbus.dashboard.components.tables import Cells, column
from djbus.dashboard.layout import Content, page
from djbus.insight.base.paging import Page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import (
    JobId,
    Moment,
    Name,
    Phrase,
    RevisionName,
    listed,
    number,
    say,
)
from djbus.insight.entries import deploys, runs, schedule_words, schedules
from djbus.insight.entries.deploys import LiveRevision
from djbus.insight.entries.runs import RunView

_RUNS_PAGE = "runs-page"
_MOST_HOSTS = 6
_MOST_NAMED = 10


def _key_link(kind: str, key: str) -> SafeString:
    return markup.link(links.to(kind, key=key), key)


def _entry_cells(visit: Visit, kind: str, entry: deploys.EntryView | schedules.EntryView) -> Cells:
    """The cells that deploy and recurring entries have alike."""
    call = format_html(
        '<code title="{}">{}</code>',
        entry.definition["call"]["task"],
        runs.call_of(entry.definition, with_arguments=visit.sees_payloads),
    )
    named = markup.with_aside(_key_link(kind, entry.key), entry.definition["description"])
    error = None
    if entry.error and visit.sees_payloads:
        error = say(gettext("Last error: %(error)s"), error=entry.error[:300])
    return {
        "key": markup.with_aside(named, call),
        "reason": markup.with_aside(markup.with_badge(entry.status, entry.reason), error),
        "actions": entry_buttons(kind, entry.key, is_disabled=entry.is_disabled),
    }


class RunTable(tables.Table):
    caption = _("Runs")

    when = column(_("When"), "bus-time")
    entry = column(_("Entry"), "bus-wide bus-phrase")
    trigger = column(_("Started by"), "bus-phrase")
    revision = column(_("Revision"))
    job = column(_("Job"))
    outcome = column(_("Outcome"), "bus-sentence")


def _run_table(
    visit: Visit,
    snapshot: Snapshot,
    kind: str,
    shown: Page[RunView[Any]],
    trigger: Callable[[Any], object],
) -> RunTable:
    rows = [
        {
            "when": Moment(view.run.at, snapshot.now),
            "entry": _key_link(kind, view.run.key),
            "trigger": trigger(view.run),
            "revision": RevisionName(name) if (name := getattr(view.run, "revision", "")) else None,
            "job": JobId(view.run.job_id) if view.job_is_kept else view.run.job_id,
            "outcome": markup.with_badge(view.state, view.phrase),
        }
        for view in shown.rows
    ]
    left_out = [] if kind == "deploy" else ["revision"]
    return RunTable(visit, snapshot, shown.showing(rows), _RUNS_PAGE, exclude=left_out)


class RevisionTable(tables.Table):
    caption = _("Live revisions")

    name = column(_("Revision"), "bus-wide")
    hosts = column(_("Hosts"), "bus-sentence")
    workers = column(_("Workers"), "bus-number")
    web = column(_("Web"), "bus-number")
    others = column(_("Supervisors and schedulers"), "bus-number")

    def cells(self, live: LiveRevision) -> Cells:
        return {
            "name": RevisionName(live.name) if live.name else gettext("None"),
            "hosts": listed(live.hosts[:_MOST_HOSTS], more=len(live.hosts) > _MOST_HOSTS),
            "workers": number(live.roles["worker"]),
            "web": number(live.roles["web"]),
            "others": number(live.roles["supervisor"] + live.roles["scheduler"]),
        }


class DeployTable(tables.Table):
    caption = _("Deploy tasks")

    key = column(_("Entry"), "bus-wide bus-phrase bus-entry")
    when = column(pgettext_lazy("when it runs", "Runs"), "bus-phrase")
    reason = column(_("State"), "bus-sentence")
    actions = column(_("Actions"), "bus-actions")

    def cells(self, entry: deploys.EntryView) -> Cells:
        version, after = entry.definition["version"], entry.definition["after"]
        when = gettext("At every deploy") if version is None else gettext("Once, as version %(n)s")
        order = say(gettext("After %(keys)s"), keys=listed(after)) if after else None
        cells = _entry_cells(self.visit, "deploy", entry)
        offered = [cells["actions"] if entry.is_stored else ""]
        if entry.status == "dead":
            job = entry.reason.facts["job"]
            offered.insert(0, buttons.button(actions.REDRIVE, entry.key, job=job))
        runs_when = markup.with_aside(say(when, n=version), order)
        return {**cells, "when": runs_when, "actions": markup.spaced(offered)}


def _rollout(revisions: Sequence[LiveRevision]) -> tuple[str, Phrase]:
    """The fleet in one sentence, with a badge."""
    newest, *older = revisions
    if older:
        pattern = gettext("%(n)s revisions are live. Deploy tasks wait until only one is left.")
        return "rolling_out", say(pattern, n=number(len(revisions)))
    if not newest.name:
        return "no_revision", say(gettext("No process reports a revision, so nothing fires."))
    if not newest.roles["worker"]:
        pattern = gettext("No worker is on %(revision)s, so nothing fires. Start runbus.")
        return "unserved", say(pattern, revision=RevisionName(newest.name))
    pattern = gettext("Every live process is on %(revision)s.")
    return "rolled_out", say(pattern, revision=RevisionName(newest.name))


@page("deploy")
def deploy_page(visit: Visit, snapshot: Snapshot) -> Content:
    found, key = deploys.read(snapshot), visit.typed("key")
    chosen = [entry for entry in found.entries if key in ("", entry.key)]
    past = deploys.run_page(snapshot, key, layout.page_number(visit, _RUNS_PAGE))
    context = {
        "key": key,
        "rollout": found.revisions and _rollout(found.revisions),
        "revisions": RevisionTable(visit, snapshot, found.revisions),
        "entries": DeployTable(visit, snapshot, layout.cut(visit, chosen)),
        "runs": _run_table(visit, snapshot, "deploy", past, deploys.trigger),
    }
    return Content("deploy", context, key and gettext("Deploy task %(key)s") % {"key": key})


class RecurringTable(tables.Table):
    caption = _("Recurring tasks")

    key = column(_("Entry"), "bus-wide bus-phrase bus-entry")
    schedule = column(_("Schedule"), "bus-phrase")
    reason = column(_("State"), "bus-sentence")
    next_ticks = column(_("Next runs"), "bus-time bus-ticks")
    last_run = column(_("Last run"), "bus-time")
    actions = column(_("Actions"), "bus-actions")

    def cells(self, entry: schedules.EntryView) -> Cells:
        definition, notes = entry.definition, []
        if (definition["missed"], definition["overlap"]) != ("once", True):
            notes.append(schedule_words.policies(definition))
        if not entry.in_settings:
            notes.append(gettext("Made by djbus.schedule."))
        return {
            **_entry_cells(self.visit, "recurring", entry),
            "schedule": markup.with_aside(schedule_words.in_words(definition), " ".join(notes)),
            "next_ticks": _next_ticks(entry) or None,
            "last_run": self._last_run(entry.last_run) if entry.last_run else None,
        }

    def _last_run(self, view: RunView[Any]) -> SafeString:
        badge = markup.badge(view.state)
        if view.job_is_kept:
            url, about = links.to("job", view.run.job_id), gettext("job %(id)s")
            link = '<a href="{}">{}<span class="visually-hidden">, {}</span></a>'
            badge = format_html(link, url, badge, about % {"id": view.run.job_id})
        return markup.with_aside(badge, self.when(view.run.at))


def _next_ticks(entry: schedules.EntryView) -> SafeString:
    zone = schedules.zone_of(entry.definition) or UTC
    has_seconds = any(tick.at.second for tick in entry.next_ticks)
    pattern = markup.day_and_time() + (":s T" if has_seconds else " T")
    times = (
        [markup.time_element(tick.at, date_format(tick.at.astimezone(zone), pattern))]
        for tick in entry.next_ticks
    )
    return format_html_join("", "<div>{}</div>", times)


@page("recurring")
def recurring_page(visit: Visit, snapshot: Snapshot) -> Content:
    search, key = visit.typed("q"), visit.typed("key")
    shown = schedules.page(snapshot, search, key, layout.page_number(visit))
    past = schedules.run_page(snapshot, key, layout.page_number(visit, _RUNS_PAGE))
    trigger = partial(schedules.trigger, now=snapshot.now)
    lacking = [Name(one) for one in schedules.not_yet_declared()]
    context = {
        "key": key,
        "search": search,
        "searchable": not key and (search or shown.has_more or shown.number > 1),
        "lacking": lacking and listed(lacking[:_MOST_NAMED], more=len(lacking) > _MOST_NAMED),
        "entries": RecurringTable(visit, snapshot, shown),
        "runs": _run_table(visit, snapshot, "recurring", past, trigger),
    }
    title = key and gettext("Recurring task %(key)s") % {"key": key}
    return Content("recurring", context, title)
