"""The base of every table. Rows come already paged and ordered, so the table does neither."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.template.loader import render_to_string
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from djbus.conf.language import gettext as _
from djbus.dashboard import layout
from djbus.dashboard.access import Visit
from djbus.dashboard.components import markup
from djbus.insight.base.paging import Page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Moment


class Cell(NamedTuple):
    heading: object
    # It goes through `markup.words`.
    value: object
    style: str = ""


def action_cell(buttons: object) -> Cell:
    """Only operators get this column."""
    return Cell(_("Actions"), buttons, "bus-actions")


class Table:
    """A subclass gives the `cells` of a record, which has the same headings for every record."""

    # Screen readers read this out. It is never shown.
    caption: object = ""
    # For a table far down its page: the id that its pager's links scroll to.
    anchor = ""
    template = "djbus/parts/table.html"

    def __init__(
        self,
        visit: Visit,
        snapshot: Snapshot,
        records: Sequence[Any] | Page[Any],
        page_name: str = "page",
    ) -> None:
        self.visit, self.snapshot = visit, snapshot
        self.pager = layout.pager(visit, records, page_name) if isinstance(records, Page) else None
        self.key = type(self).__name__.lower()
        shown = records.rows if isinstance(records, Page) else records
        self.rows = [self.row(record) for record in shown]

    def cells(self, record: Any) -> list[Cell]:
        """Without this method, each record must be its cells already."""
        return list(record)

    def row(self, record: Any) -> dict[str, Any]:
        """What the template knows of one row."""
        is_operator = self.visit.may_operate
        cells = [one for one in self.cells(record) if is_operator or one.style != "bus-actions"]
        return {"cells": cells}

    def when(self, moment: datetime) -> Moment:
        return Moment(moment, self.snapshot.now)

    def html(self) -> SafeString:
        return render_to_string(self.template, {"table": self})


def cells_html(cells: Sequence[Cell]) -> SafeString:
    parts = ((style, heading, markup.words(value)) for heading, value, style in cells)
    return format_html_join("", '<td class="{}" data-label="{}">{}</td>', parts)
