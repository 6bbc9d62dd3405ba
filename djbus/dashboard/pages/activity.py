from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, tables
from djbus.dashboard.access import Visit
from djbus.dashboard.layout import Content, page
from djbus.dashboard.tables import column
from djbus.insight import history
from djbus.insight.snapshot import Snapshot
from djbus.insight.wording import Moment


class ActivityTable(tables.Table):
    caption = _("Activity")

    when = column(_("When"), "bus-time")
    who = column(_("Who"))
    what = column(_("What"), "bus-sentence")


@page("activity")
def activity(visit: Visit, snapshot: Snapshot) -> Content:
    shown = history.activity(layout.page_number(visit))
    rows = [
        {
            "when": Moment(entry.at, snapshot.now),
            "who": entry.by or gettext("Code"),
            "what": history.describe(entry),
        }
        for entry in shown.rows
    ]
    table = ActivityTable(visit, shown.showing(rows))
    return Content("activity", {"entries": table})
