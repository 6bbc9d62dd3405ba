"""The fair keys on a queue's page."""

from typing import Any

from django.utils.html import format_html
from django.utils.safestring import SafeString

from djbus import actions
from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.components import buttons, markup, tables
from djbus.dashboard.components.tables import Cell, action_cell
from djbus.insight.base.paging import Paging
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Name, duration, exactly, number
from djbus.insight.jobs import fair_key_list
from djbus.insight.jobs.fair_key_list import FairKeyView

_SEARCH, _PAGE = "keys", "keys-page"


class FairKeyTable(tables.Table):
    caption = _("Fair keys")
    anchor = "fair-keys"


def read(visit: Visit, snapshot: Snapshot, queue: str) -> dict[str, Any]:
    search, paging = visit.typed(_SEARCH), Paging(layout.page_number(visit, _PAGE))
    shown = fair_key_list.read(snapshot, queue, search, paging)
    rows = [_cells(snapshot, queue, key) for key in shown.rows]
    return {
        "table": FairKeyTable(visit, snapshot, shown.showing(rows), _PAGE),
        "search": search,
        "carried": [one for one in visit.request.GET.items() if one[0] not in (_SEARCH, _PAGE)],
    }


def _cells(snapshot: Snapshot, queue: str, key: FairKeyView) -> list[Cell]:
    name: object = gettext("Jobs without a key")
    if key.reference:
        url = links.to("jobs", only=queue, key=key.reference, deliveries=1)
        name = markup.link(url, markup.words(Name(key.text or "")))
    if key.pause:
        paused = format_html("{} {}", name, markup.badge("paused"))
        name = markup.with_aside(paused, key.pause.sentence(snapshot.now, "key"))
    weight = markup.with_aside(
        key.weight and exactly(key.weight), key.is_weight_set and gettext("set by an operator")
    )
    share = None if key.share is None else f"{number(key.share * 100, 1)}%"
    return [
        Cell(_("Key"), name, "bus-wide"),
        Cell(_("Ready"), key.ready, "bus-number"),
        Cell(_("Blocked"), key.blocked, "bus-number"),
        Cell(_("Oldest wait"), None if key.waited is None else duration(key.waited), "bus-number"),
        Cell(_("Weight"), weight, "bus-number"),
        Cell(_("Recent share"), share, "bus-number"),
        action_cell(_buttons(key) if key.reference else ""),
    ]


def _buttons(key: FairKeyView) -> SafeString:
    both = (actions.SET_WEIGHT, actions.RESUME if key.pause else actions.PAUSE)
    return format_html("{} {}", *(buttons.button(one, key.text, key=key.reference) for one in both))
