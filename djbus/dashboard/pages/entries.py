"""The Deploy and Recurring pages."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from django.utils.formats import date_format
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from djbus import actions
from djbus.conf.language import gettext, pgettext, pgettext_lazy
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions.entries import entry_buttons
from djbus.dashboard.actions.manual import schedule_buttons
from djbus.dashboard.components import buttons, markup, tables
from djbus.dashboard.components.tables import Cell, action_cell
from djbus.dashboard.layout import Content, page
from djbus.insight.base.paging import Page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, Name, Phrase, RevisionName, listed, number, say
from djbus.insight.entries import deploys, runs, schedule_words, schedules
from djbus.insight.entries.deploys import LiveRevision
from djbus.insight.entries.runs import RunView
from djbus.manual import lookup
from djbus.models import DeployTaskRun

_RUNS_PAGE = "runs-page"
_MOST_HOSTS = 6
_MOST_NAMED = 10


def _key_link(kind: str, key: str) -> SafeString:
    return markup.link(links.to(kind, key=key), key)


def _entry_cell(
    visit: Visit, snapshot: Snapshot, kind: str, entry: deploys.EntryView | schedules.EntryView
) -> Cell:
    call = format_html(
        '<code title="{}">{}</code>',
        entry.definition["call"]["task"],
        runs.call_of(entry.definition, payloads_from=snapshot if visit.sees_payloads else None),
    )
    named = markup.with_aside(_key_link(kind, entry.key), entry.definition["description"])
    return Cell(_("Entry"), markup.with_aside(named, call), "bus-wide bus-phrase bus-entry")


def _state_cell(
    visit: Visit, snapshot: Snapshot, entry: deploys.EntryView | schedules.EntryView
) -> Cell:
    shown = visit.sees_payloads and runs.error_of(snapshot, entry.definition, entry.error)
    error = shown and say(gettext("Last error: %(error)s"), error=shown[:300])
    state = markup.with_badge(entry.status, entry.reason)
    if (facts := entry.reason.facts).get("total"):
        bar = '{}<progress value="{}" max="{}" aria-label="{}"></progress>'
        state = format_html(bar, state, repr(facts["done"]), repr(facts["total"]), _("Progress"))
    return Cell(_("State"), markup.with_aside(state, error), "bus-sentence")


class RunTable(tables.Table):
    caption = _("Runs")

    def cells(self, view: RunView[Any]) -> list[Cell]:
        run, now = view.run, self.snapshot.now
        if isinstance(run, DeployTaskRun):
            kind, trigger = "deploy", deploys.trigger(run)
            revision = [Cell(_("Revision"), RevisionName(run.revision) if run.revision else None)]
        else:
            kind, trigger, revision = "recurring", schedules.trigger(run, now=now), []
        return [
            Cell(_("When"), self.when(run.at), "bus-time"),
            Cell(_("Entry"), _key_link(kind, run.key), "bus-wide bus-phrase"),
            Cell(_("Started by"), trigger, "bus-phrase"),
            *revision,
            Cell(_("Job"), JobId(run.job_id) if view.job_is_kept else run.job_id),
            Cell(_("Outcome"), markup.with_badge(view.state, view.phrase), "bus-sentence"),
        ]


class RevisionTable(tables.Table):
    caption = _("Live revisions")

    def cells(self, live: LiveRevision) -> list[Cell]:
        hosts = listed(live.hosts[:_MOST_HOSTS], more=len(live.hosts) > _MOST_HOSTS)
        others = live.roles["supervisor"] + live.roles["scheduler"]
        return [
            Cell(_("Revision"), RevisionName(live.name) if live.name else _("None"), "bus-wide"),
            Cell(_("Hosts"), hosts, "bus-sentence"),
            Cell(_("Workers"), number(live.roles["worker"]), "bus-number"),
            Cell(_("Web"), number(live.roles["web"]), "bus-number"),
            Cell(_("Supervisors and schedulers"), number(others), "bus-number"),
        ]


class DeployTable(tables.Table):
    caption = _("Deploy tasks")

    def cells(self, entry: deploys.EntryView) -> list[Cell]:
        version, after = entry.definition["version"], entry.definition["after"]
        when = gettext("At every deploy") if version is None else gettext("Once, as version %(n)s")
        order = say(gettext("After %(keys)s"), keys=listed(after)) if after else None
        own = entry_buttons("deploy", entry)
        offered = [own if entry.is_stored else ""]
        if entry.status == "dead":
            job = entry.reason.facts["job"]
            offered.insert(0, buttons.button(actions.REDRIVE, entry.key, job=job))
        runs_when = markup.with_aside(say(when, n=version), order)
        return [
            _entry_cell(self.visit, self.snapshot, "deploy", entry),
            Cell(pgettext_lazy("when it runs", "Runs"), runs_when, "bus-phrase"),
            _state_cell(self.visit, self.snapshot, entry),
            action_cell(markup.spaced(offered)),
        ]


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
        "runs": RunTable(visit, snapshot, past, _RUNS_PAGE),
    }
    return Content("deploy", context, key and gettext("Deploy task %(key)s") % {"key": key})


class RecurringTable(tables.Table):
    caption = _("Recurring tasks")

    def __init__(self, visit: Visit, snapshot: Snapshot, shown: Page[schedules.EntryView]) -> None:
        self.manual = lookup.manual_among([one.definition["call"]["task"] for one in shown.rows])
        super().__init__(visit, snapshot, shown)

    def cells(self, entry: schedules.EntryView) -> list[Cell]:
        definition, notes = entry.definition, []
        if (definition["missed"], definition["overlap"]) != ("once", True):
            notes.append(schedule_words.policies(definition))
        offered = [entry_buttons("recurring", entry)]
        if not entry.in_settings and definition["call"]["task"] in self.manual:
            offered.append(schedule_buttons(entry.key))
        elif not entry.in_settings:
            notes.append(gettext("Made by djbus.schedule."))
        schedule = markup.with_aside(schedule_words.in_words(definition), " ".join(notes))
        return [
            _entry_cell(self.visit, self.snapshot, "recurring", entry),
            Cell(_("Schedule"), schedule, "bus-phrase"),
            _state_cell(self.visit, self.snapshot, entry),
            Cell(
                _("Next runs"), _next_ticks(entry, self.snapshot.now) or None, "bus-time bus-ticks"
            ),
            Cell(_("Last run"), entry.last_run and self._last_run(entry.last_run), "bus-time"),
            action_cell(markup.spaced(offered)),
        ]

    def _last_run(self, view: RunView[Any]) -> SafeString:
        badge = markup.badge(view.state)
        if view.job_is_kept:
            url, about = links.to("job", view.run.job_id), gettext("job %(id)s")
            link = '<a href="{}">{}<span class="visually-hidden">, {}</span></a>'
            badge = format_html(link, url, badge, about % {"id": view.run.job_id})
        return markup.with_aside(badge, self.when(view.run.at))


def _next_ticks(entry: schedules.EntryView, now: datetime) -> SafeString:
    zone = schedules.zone_of(entry.definition) or UTC
    has_seconds = any(tick.at.second for tick in entry.next_ticks)
    years = {at.astimezone(zone).year for at in (now, *(tick.at for tick in entry.next_ticks))}
    with_year = pgettext("a format of Django's date filter", "M j, Y, H:i")
    pattern = (with_year if len(years) > 1 else markup.day_and_time()) + (
        ":s T" if has_seconds else " T"
    )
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
    lacking = [Name(one) for one in schedules.not_yet_declared(snapshot)]
    faulty = [one.sentence() for one in schedules.faulty(snapshot) if key in ("", one.key)]
    context = {
        "key": key,
        "search": search,
        "searchable": not key and (search or shown.has_more or shown.number > 1),
        "faulty": faulty[:_MOST_NAMED],
        "lacking": lacking and listed(lacking[:_MOST_NAMED], more=len(lacking) > _MOST_NAMED),
        "entries": RecurringTable(visit, snapshot, shown),
        "runs": RunTable(visit, snapshot, past, _RUNS_PAGE),
    }
    title = key and gettext("Recurring task %(key)s") % {"key": key}
    return Content("recurring", context, title)
