"""The base of every table. Rows come already paged and ordered, so the table does neither."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import django_tables2
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from djbus.dashboard import layout
from djbus.dashboard.access import Visit
from djbus.dashboard.components import markup
from djbus.insight.base.paging import Page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Moment

# What each column of a row shows, by the column's name. Each value goes through `markup.words`.
Cells = Mapping[str, object]


def column(title: object, style: str = "") -> Any:
    return _Column(title, empty_values=(), attrs={"cell": {"class": style}})


class _Column(django_tables2.Column):  # type: ignore[misc]
    def render(self, value: object) -> SafeString:
        return markup.words(value)


class Table(django_tables2.Table):  # type: ignore[misc]
    """A subclass has columns and `cells`. A column named `actions` is only for operators."""

    # Screen readers read this out. It is never shown.
    caption: object = ""
    # For a table far down its page: the id that its pager's links scroll to.
    anchor = ""
    layout = "djbus/parts/table.html"

    def __init__(
        self,
        visit: Visit,
        snapshot: Snapshot,
        rows: Sequence[Any] | Page[Any],
        page_name: str = "page",
        **options: Any,
    ) -> None:
        # Every option is given, so that the project's own django-tables2 settings cannot leak in.
        options.update(template_name=self.layout, attrs={}, orderable=False)
        if not visit.may_operate:
            options["exclude"] = [*options.get("exclude", ()), "actions"]
        self.visit, self.snapshot = visit, snapshot
        records = rows.rows if isinstance(rows, Page) else rows
        super().__init__([self.cells(record) for record in records], **options)
        self.pager = layout.pager(visit, rows, page_name) if isinstance(rows, Page) else None
        self.key = type(self).__name__.lower()

    def cells(self, record: Any) -> Cells:
        """One row. Without this method, each record must be its cells already."""
        return dict(record)

    def when(self, moment: datetime) -> Moment:
        return Moment(moment, self.snapshot.now)

    @cached_property
    def openings(self) -> list[SafeString]:
        cell = '<td {} data-label="{}">'
        return [format_html(cell, one.attrs["td"].as_html(), one.header) for one in self.columns]

    @property
    def html(self) -> SafeString:
        html: SafeString = self.as_html(self.visit.request)
        return html


def row_html(row: Any) -> SafeString:
    """In a template, django-tables2 would work out each column's attributes again for each row."""
    return format_html_join("", "{}{}</td>", zip(row.table.openings, row, strict=True))
