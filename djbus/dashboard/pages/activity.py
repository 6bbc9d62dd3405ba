from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout
from djbus.dashboard.access import Visit
from djbus.dashboard.components import tables
from djbus.dashboard.components.tables import Cells, column
from djbus.dashboard.layout import Content, page
from djbus.insight import activity
from djbus.insight.base.snapshot import Snapshot
from djbus.models import Activity


class ActivityTable(tables.Table):
    caption = _("Activity")

    when = column(_("When"), "bus-time")
    who = column(_("Who"))
    what = column(_("What"), "bus-sentence")

    def cells(self, record: Activity) -> Cells:
        who = record.by or gettext("Code")
        return {"when": self.when(record.at), "who": who, "what": activity.describe(record)}


@page("activity")
def activity_page(visit: Visit, snapshot: Snapshot) -> Content:
    shown = activity.activity(layout.page_number(visit))
    return Content("activity", {"entries": ActivityTable(visit, snapshot, shown)})
