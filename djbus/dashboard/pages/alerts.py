"""The overview's section on alerts."""

from typing import Any
from urllib.parse import urlsplit

from django.utils.html import format_html, format_html_join

from djbus import conf
from djbus.conf.language import gettext_lazy as _
from djbus.conf.language import pgettext
from djbus.dashboard.access import Visit
from djbus.dashboard.components import tables
from djbus.dashboard.components.tables import Cell
from djbus.insight.alerts import reads
from djbus.insight.base.snapshot import Snapshot
from djbus.models import Incident


class AlertTable(tables.Table):
    caption = _("Alerts")

    def cells(self, incident: Incident) -> list[Cell]:
        state = ("bad", pgettext("of an alert", "Open"))
        if incident.resolved_at:
            state = ("quiet", pgettext("of an alert", "Resolved"))
        # The stored sentence has its names between backticks.
        parts = enumerate(incident.sentence.split("`"))
        marked = ([format_html("<code>{}</code>", one) if n % 2 else one] for n, one in parts)
        sentence = format_html_join("", "{}", marked)
        if incident.url and not incident.resolved_at:
            # The stored address has a host, which may be a guess.
            place = urlsplit(incident.url)._replace(scheme="", netloc="").geturl()
            sentence = format_html('{} <a href="{}">{}</a>', sentence, place, _("Look into it"))
        return [
            Cell(_("State"), format_html('<span class="bus-badge bus-{}">{}</span>', *state)),
            Cell(_("When"), self.when(incident.resolved_at or incident.began_at), "bus-time"),
            Cell(_("What"), sentence, "bus-sentence"),
        ]


def section(visit: Visit, snapshot: Snapshot) -> dict[str, Any] | None:
    if not conf.current().alerts.destinations:
        return None
    table = AlertTable(visit, snapshot, reads.incidents(snapshot))
    return {"standings": reads.standings(snapshot), "table": table}
