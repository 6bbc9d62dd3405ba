from collections.abc import Sequence

from django.utils.html import format_html
from django.utils.safestring import SafeString

from djbus.conf.language import gettext, pgettext_lazy
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout
from djbus.dashboard.access import Visit
from djbus.dashboard.components import buttons, entry_tables, markup, tables
from djbus.dashboard.components.tables import column
from djbus.dashboard.layout import Content, page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Phrase, RevisionName, listed, number, say
from djbus.insight.entries import deploys
from djbus.insight.entries.deploys import EntryView, LiveRevision
from djbus.insight.jobs.listing import Page

_MOST_HOSTS = 6


class RevisionTable(tables.Table):
    caption = _("Live revisions")

    name = column(_("Revision"), "bus-wide")
    hosts = column(_("Hosts"), "bus-sentence")
    workers = column(_("Workers"), "bus-number")
    web = column(_("Web"), "bus-number")
    others = column(_("Supervisors and schedulers"), "bus-number")


class DeployTable(entry_tables.EntryTable):
    caption = _("Deploy tasks")
    kind = "deploy"

    key = column(_("Entry"), "bus-wide bus-phrase bus-entry")
    when = column(pgettext_lazy("when it runs", "Runs"), "bus-phrase")
    reason = column(_("State"), "bus-sentence")
    actions = column(_("Actions"), "bus-actions")

    def render_when(self, record: EntryView) -> SafeString:
        version, after = record.definition["version"], record.definition["after"]
        when = gettext("At every deploy") if version is None else gettext("Once, as version %(n)s")
        order = say(gettext("After %(keys)s"), keys=listed(after)) if after else None
        return markup.with_aside(say(when, n=version), order)

    def render_actions(self, record: EntryView) -> SafeString:
        usual = super().render_actions(record) if record.is_stored else SafeString()
        if record.status != "dead":
            return usual
        job = record.reason.facts["job"]
        return format_html(
            "{} {}", buttons.button("redrive", _("Redrive"), record.key, job=job), usual
        )


def _revision(live: LiveRevision) -> dict[str, object]:
    return {
        "name": RevisionName(live.name) if live.name else gettext("None"),
        "workers": number(live.roles["worker"]),
        "web": number(live.roles["web"]),
        "others": number(live.roles["supervisor"] + live.roles["scheduler"]),
        "hosts": listed(live.hosts[:_MOST_HOSTS], more=len(live.hosts) > _MOST_HOSTS),
    }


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
def deploy(visit: Visit, snapshot: Snapshot) -> Content:
    found, key = deploys.read(snapshot), visit.typed("key")
    chosen = [entry for entry in found.entries if key in ("", entry.key)]
    shown: Page[EntryView] = Page.cut(chosen, layout.page_number(visit))
    history = deploys.history(snapshot, key, layout.page_number(visit, entry_tables.RUNS_PAGE))
    context = {
        "key": key,
        "rollout": found.revisions and _rollout(found.revisions),
        "revisions": RevisionTable(visit, [_revision(live) for live in found.revisions]),
        "entries": DeployTable(visit, shown),
        "runs": entry_tables.run_table(visit, snapshot, "deploy", history, deploys.trigger),
    }
    return Content("deploy", context, key and gettext("Deploy task %(key)s") % {"key": key})
