"""The base of every table. Rows come already paged and ordered, so the table does neither."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import django_tables2
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from djbus.dashboard import layout
from djbus.dashboard.access import Visit
from djbus.dashboard.components import markup
from djbus.insight.jobs.listing import Page


def column(title: object, style: str = "", show: Callable[[Any], object] | None = None) -> Any:
    """Its cell is what `render_<name>` gives, or else the row's value, as `show` gives it."""
    made = _Column(title, empty_values=(), attrs={"cell": {"class": style}})
    made.show = show
    return made


class _Column(django_tables2.Column):  # type: ignore[misc]
    def render(self, value: object) -> SafeString:
        return markup.words(self.show(value) if self.show else value)


class Table(django_tables2.Table):  # type: ignore[misc]
    """Its column `actions`, if it has one, is only for those who may operate."""

    # Screen readers read this out. It is never shown.
    caption: object = ""
    # For a table far down its page: the id that its pager's links scroll to.
    anchor = ""
    layout = "djbus/parts/table.html"

    def __init__(
        self, visit: Visit, rows: Sequence[Any] | Page[Any], page_name: str = "page", **options: Any
    ) -> None:
        # Every option is given, so that the project's own django-tables2 settings cannot leak in.
        options.update(template_name=self.layout, attrs={}, orderable=False)
        if not visit.may_operate:
            options["exclude"] = [*options.get("exclude", ()), "actions"]
        super().__init__(list(rows.rows if isinstance(rows, Page) else rows), **options)
        self.visit = visit
        self.pager = layout.pager(visit, rows, page_name) if isinstance(rows, Page) else None
        self.key = type(self).__name__.lower()

    @cached_property
    def openings(self) -> list[SafeString]:
        cell = '<td {} data-label="{}">'
        return [format_html(cell, one.attrs["td"].as_html(), one.header) for one in self.columns]

    @property
    def html(self) -> SafeString:
        html: SafeString = self.as_html(self.visit.request)
        return html


def cells(row: Any) -> SafeString:
    """In a template, django-tables2 would work out each column's attributes again for each row."""
    return format_html_join("", "{}{}</td>", zip(row.table.openings, row, strict=True))
