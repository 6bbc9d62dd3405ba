"""What the tables of the Deploy and Recurring pages have in common."""

from collections.abc import Callable
from typing import Any

from django.utils.html import format_html
from django.utils.safestring import SafeString

from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import entries
from djbus.dashboard.components import markup, tables
from djbus.dashboard.components.tables import column
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, Moment, RevisionName, say
from djbus.insight.entries import runs
from djbus.insight.entries.runs import RunView
from djbus.insight.jobs.listing import Page

RUNS_PAGE = "runs-page"


def key_link(kind: str, key: str) -> SafeString:
    return format_html('<a href="{}">{}</a>', links.to(kind, key=key), key)


class EntryTable(tables.Table):
    """Its rows are an `EntryView` of either kind."""

    kind = ""

    def render_key(self, record: Any) -> SafeString:
        call = format_html(
            '<code title="{}">{}</code>',
            record.definition["call"]["task"],
            runs.call_of(record.definition, with_arguments=self.visit.sees_payloads),
        )
        named = markup.with_aside(key_link(self.kind, record.key), record.definition["description"])
        return markup.with_aside(named, call)

    def render_reason(self, record: Any) -> SafeString:
        said = markup.with_badge(record.status, record.reason)
        if not (record.error and self.visit.sees_payloads):
            return said
        error = say(gettext("Last error: %(error)s"), error=record.error[:300])
        return markup.with_aside(said, error)

    def render_actions(self, record: Any) -> SafeString:
        return entries.buttons_for(self.kind, record.key, is_disabled=record.is_disabled)


class RunTable(tables.Table):
    caption = _("Runs")

    when = column(_("When"), "bus-time")
    entry = column(_("Entry"), "bus-wide bus-phrase")
    trigger = column(_("Started by"), "bus-phrase")
    revision = column(_("Revision"))
    job = column(_("Job"))
    outcome = column(_("Outcome"), "bus-sentence")


def run_table(
    visit: Visit,
    snapshot: Snapshot,
    kind: str,
    shown: Page[RunView[Any]],
    trigger: Callable[[Any], object],
) -> RunTable:
    rows = [
        {
            "when": Moment(view.run.at, snapshot.now),
            "entry": key_link(kind, view.run.key),
            "trigger": trigger(view.run),
            "revision": RevisionName(name) if (name := getattr(view.run, "revision", "")) else None,
            "job": JobId(view.run.job_id) if view.job_is_kept else view.run.job_id,
            "outcome": markup.with_badge(view.state, view.phrase),
        }
        for view in shown.rows
    ]
    left_out = [] if kind == "deploy" else ["revision"]
    return RunTable(visit, shown.showing(rows), RUNS_PAGE, exclude=left_out)
