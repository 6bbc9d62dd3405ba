from djbus import conf
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard.access import Visit
from djbus.dashboard.components import tables
from djbus.dashboard.components.tables import column
from djbus.dashboard.layout import Content, page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Name, duration
from djbus.insight.events import outboxes
from djbus.insight.events.outboxes import OutboxView


class PendingTable(tables.Table):
    caption = _("The oldest pending events")

    topic = column(_("Topic"), "bus-wide bus-token")
    id = column(_("Id"), "bus-wide bus-token")
    waited = column(_("Waited"), "bus-number")


def _section(visit: Visit, index: int, view: OutboxView) -> dict[str, object]:
    rows = [
        {"topic": one.topic, "id": Name(one.event_id), "waited": duration(one.waited)}
        for one in view.events
    ]
    table = PendingTable(visit, rows)
    table.key += str(index)
    return {"view": view, "waited": duration(view.waited) if rows else None, "table": table}


@page("outbox")
def outbox(visit: Visit, snapshot: Snapshot) -> Content:
    found = [_section(visit, *one) for one in enumerate(outboxes.read(snapshot))]
    return Content("outbox", {"outboxes": found, "database": conf.current().database})
