"""One page of a list, and how many there are in all."""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from django.db.models import QuerySet

from djbus.exceptions import InvalidOption
from djbus.insight.base import inputs
from djbus.insight.base.shapes import Shape
from djbus.insight.base.wording import CAP, Count

T = TypeVar("T")
U = TypeVar("U")

MOST_ROWS = 100
PAGE_SIZE = 25
LAST_PAGE = CAP // PAGE_SIZE


class Page(NamedTuple, Generic[T]):
    rows: Sequence[T]
    number: int
    has_more: bool

    @classmethod
    def cut(
        cls, everything: "Sequence[T] | QuerySet[Any]", number: int, size: int = PAGE_SIZE
    ) -> "Page[T]":
        start = (number - 1) * size
        rows = list(everything[start : start + size + 1])
        return cls(rows[:size], number, len(rows) > size)

    def showing(self, rows: Sequence[U]) -> "Page[U]":
        """The same page, with its rows in another form."""
        return Page(rows, self.number, self.has_more)


class Paging(NamedTuple):
    page: int = 1
    limit: int = PAGE_SIZE

    @classmethod
    def read(cls, page: object, limit: object) -> "Paging":
        found = cls(inputs.whole("page", page, 10**9), inputs.whole("limit", limit, MOST_ROWS))
        if found.skipped >= CAP:
            raise InvalidOption(f"Pages reach only the first {CAP:,} rows. Narrow the list.")
        return found

    @property
    def skipped(self) -> int:
        return (self.page - 1) * self.limit

    def cut(self, everything: Sequence[T]) -> Page[T]:
        return Page.cut(everything, *self)

    def shape(self, shown: Page[Any], items: Iterable[Shape], total: Count | None = None) -> Shape:
        """The page for JSON. Without a `total`, it counts the rows that are known to exist."""
        seen = self.skipped + len(shown.rows) if shown.rows else 0
        if not shown.has_more and (shown.rows or self.page == 1):
            total = Count.capped(seen)
        else:
            total = Count(0, True) if total is None else total
            total = Count.capped(max(total.value, seen + shown.has_more), more=total.more)
        return {"items": list(items), **self._asdict(), "total": total, "has_more": shown.has_more}


def counted(rows: QuerySet[Any]) -> Count:
    return Count.capped(rows.order_by("pk")[: CAP + 1].count())
