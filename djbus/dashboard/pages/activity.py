from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout
from djbus.dashboard.access import Visit
from djbus.dashboard.components import tables
from djbus.dashboard.components.tables import Cell
from djbus.dashboard.layout import Content, page
from djbus.insight import activity
from djbus.insight.base.snapshot import Snapshot
from djbus.models import Activity


class ActivityTable(tables.Table):
    caption = _("Activity")

    def cells(self, record: Activity) -> list[Cell]:
        return [
            Cell(_("When"), self.when(record.at), "bus-time"),
            Cell(_("Who"), record.by or _("Code")),
            Cell(_("What"), activity.describe(record), "bus-sentence"),
        ]


@page("activity")
def activity_page(visit: Visit, snapshot: Snapshot) -> Content:
    shown = activity.activity(layout.page_number(visit))
    return Content("activity", {"entries": ActivityTable(visit, snapshot, shown)})
