from django.utils.safestring import SafeString
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from djbus.dashboard import entry_tables, layout, markup, tables
from djbus.dashboard.access import Visit
from djbus.dashboard.layout import Content, page
from djbus.dashboard.tables import column
from djbus.insight import deploys
from djbus.insight.deploys import EntryView, LiveRevision
from djbus.insight.listing import Page
from djbus.insight.snapshot import Snapshot
from djbus.insight.wording import RevisionName, listed, number, say

_MOST_HOSTS = 6


class RevisionTable(tables.Table):
    caption = _("Live revisions")

    name = column(_("Revision"), "bus-wide")
    workers = column(_("Workers"), "bus-number")
    web = column(_("Web processes"), "bus-number")
    others = column(_("Supervisors and schedulers"), "bus-number")
    hosts = column(_("Hosts"), "bus-sentence")


class DeployTable(entry_tables.EntryTable):
    caption = _("Deploy tasks")
    kind = "deploy"

    key = column(_("Entry"), "bus-wide")
    call = column(_("Runs"), "bus-wide")
    when = column(_("When"))
    reason = column(_("State"), "bus-sentence")
    actions = column(_("Actions"), "bus-actions")

    def render_when(self, record: EntryView) -> SafeString:
        version, after = record.definition["version"], record.definition["after"]
        when = gettext("Every deploy") if version is None else gettext("Once for version %(n)s")
        order = say(gettext("After %(keys)s"), keys=listed(after)) if after else None
        return markup.with_aside(say(when, n=version), order)

    def render_actions(self, record: EntryView) -> SafeString:
        return super().render_actions(record) if record.is_stored else SafeString()


def _revision(live: LiveRevision) -> dict[str, object]:
    return {
        "name": RevisionName(live.name) if live.name else gettext("None"),
        "workers": number(live.roles["worker"]),
        "web": number(live.roles["web"]),
        "others": number(live.roles["supervisor"] + live.roles["scheduler"]),
        "hosts": listed(live.hosts[:_MOST_HOSTS], more=len(live.hosts) > _MOST_HOSTS),
    }


@page("deploy")
def deploy(visit: Visit, snapshot: Snapshot) -> Content:
    found, key = deploys.read(snapshot), entry_tables.typed(visit, "key")
    chosen = [entry for entry in found.entries if key in ("", entry.key)]
    shown: Page[EntryView] = Page.cut(chosen, layout.page_number(visit))
    history = deploys.history(snapshot, key, layout.page_number(visit, entry_tables.RUNS_PAGE))
    context = {
        "key": key,
        "revisions": RevisionTable(visit, [_revision(live) for live in found.revisions]),
        "entries": DeployTable(visit, shown, exclude=[] if visit.may_operate else ["actions"]),
        "runs": entry_tables.run_table(visit, snapshot, "deploy", history, deploys.trigger),
    }
    return Content("deploy", context)
