from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout
from djbus.dashboard.access import Visit
from djbus.dashboard.components import tables
from djbus.dashboard.components.tables import column
from djbus.dashboard.layout import Content, page
from djbus.insight import activity
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Moment


class ActivityTable(tables.Table):
    caption = _("Activity")

    when = column(_("When"), "bus-time")
    who = column(_("Who"))
    what = column(_("What"), "bus-sentence")


@page("activity")
def activity_page(visit: Visit, snapshot: Snapshot) -> Content:
    shown = activity.activity(layout.page_number(visit))
    rows = [
        {
            "when": Moment(entry.at, snapshot.now),
            "who": entry.by or gettext("Code"),
            "what": activity.describe(entry),
        }
        for entry in shown.rows
    ]
    return Content("activity", {"entries": ActivityTable(visit, shown.showing(rows))})
