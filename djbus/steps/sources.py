"""What `each` walks: a queryset by primary key, or a sequence by index."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from django.db import router
from django.db.models import CompositePrimaryKey, Manager, Model, QuerySet
from django.db.models.query import ModelIterable

from djbus.exceptions import StepError
from djbus.tasks.serialization import codec

# A queryset is counted up to this many rows. Beyond it, the planner's estimate serves.
_MOST_COUNTED = 5_000_000
_LONGEST_CURSOR = 10_000


class Page(NamedTuple):
    rows: list[Any]
    # The place after the page, as text, and the name of its last row.
    cursor: str
    label: str
    is_last: bool


class Source(Protocol):
    # The database that its rows are in, if any.
    alias: str | None

    def count(self) -> int: ...

    def page(self, cursor: str | None, size: int) -> Page | None: ...


def source_of(name: str, rows: object) -> Source:
    if isinstance(rows, Manager):
        rows = rows.all()
    if isinstance(rows, QuerySet):
        return Rows(name, rows)
    if isinstance(rows, Sequence) and not isinstance(rows, str | bytes):
        return Items(name, rows)
    raise StepError(
        f"each() cannot walk the {type(rows).__name__} of the step {name!r}, since it could not "
        "find its place there again. Pass a queryset, a list, a tuple or a range."
    )


class Rows:
    def __init__(self, name: str, queryset: QuerySet[Any]) -> None:
        if fault := _fault_of(queryset):
            raise StepError(
                f"each() cannot walk the queryset of the step {name!r} by primary key, as it "
                f"{fault}. Filter by its keys: Model.objects.filter(pk__in=...)."
            )
        self._model = model = queryset.model
        key = model._meta.pk
        self._fields: Sequence[Any] = key.fields if isinstance(key, CompositePrimaryKey) else [key]
        self._is_composite = isinstance(key, CompositePrimaryKey)
        # A replica that lags would hide rows from the cursor for good.
        self.alias: str | None = queryset._db or router.db_for_write(model)  # type: ignore[attr-defined]
        forwards = queryset if queryset.query.standard_ordering else queryset.reverse()
        self._queryset = forwards.using(self.alias).order_by("pk")

    def count(self) -> int:
        unordered = self._queryset.order_by()
        if (counted := unordered.values("pk")[:_MOST_COUNTED].count()) < _MOST_COUNTED:
            return counted
        with suppress(LookupError, TypeError, ValueError):
            return max(
                json.loads(unordered.explain(format="json"))[0]["Plan"]["Plan Rows"], counted
            )
        return counted

    def page(self, cursor: str | None, size: int) -> Page | None:
        rest = self._queryset if cursor is None else self._queryset.filter(pk__gt=self._key(cursor))
        if rest._iterable_class is ModelIterable:
            found = list(rest[:size])
            # A join gives a row once for each match, and the cursor passes them all.
            by_key = {row.pk: row for row in reversed(found)}
            rows, last = list(reversed(by_key.values())), found[-1].pk if found else None
        else:
            found = list(rest.values_list("pk", flat=True)[:size])
            last = found[-1] if found else None
            rows = list(rest.filter(pk__lte=last)) if found else []
        if not found:
            return None
        parts: Any = last if self._is_composite else [last]
        plain = [
            field.get_prep_value(part) for field, part in zip(self._fields, parts, strict=True)
        ]
        label = f"{self._model._meta.label} {', '.join(map(str, parts))}"
        return Page(rows, codec.encode(plain, True, _LONGEST_CURSOR), label, len(found) < size)

    def _key(self, cursor: str) -> Any:
        stored = zip(self._fields, codec.decode(cursor), strict=True)
        parts = tuple(field.to_python(part) for field, part in stored)
        return parts if self._is_composite else parts[0]


def _fault_of(queryset: QuerySet[Any]) -> str | None:
    query = queryset.query
    has_values = queryset._iterable_class is not ModelIterable
    if query.is_sliced:
        return "is sliced"
    if query.combinator:
        return f"is made with {query.combinator}()"
    if query.distinct_fields or (query.distinct and has_values):
        return "is distinct() on some of its fields"
    if has_values and isinstance(query.group_by, tuple) and not _groups_by_key(queryset):
        return "groups its rows"
    if any(getattr(one, "contains_over_clause", False) for one in query.annotations.values()):
        return "has a window function, whose values would depend on the page"
    return None


def _groups_by_key(queryset: QuerySet[Any]) -> bool:
    groups: Any = queryset.query.group_by
    return any(getattr(one, "target", None) == queryset.model._meta.pk for one in groups)


class Items:
    """The cursor is an index, and a digest of the item before it to notice a shifted sequence.

    The function may change the items that it is given, so a digest is made only before that.
    """

    alias: str | None = None

    def __init__(self, name: str, items: Sequence[Any]) -> None:
        self._name, self._items = name, tuple(items) if isinstance(items, list) else items
        # The furthest index that this run has given items up to, and the digest for that index.
        self._furthest, self._furthest_digest = 0, ""

    def count(self) -> int:
        return len(self._items)

    def page(self, cursor: str | None, size: int) -> Page | None:
        start, digest = (0, "") if cursor is None else json.loads(cursor)
        if start > self._furthest and not self._is_in_place(start, digest):
            raise StepError(
                f"The sequence of the step {self._name!r} has changed since its first {start:,} "
                "items were handled, so its place is lost. Make the sequence in an earlier step()."
            )
        end = min(start + size, self.count())
        if end == start:
            return None
        if end > self._furthest:
            self._furthest, self._furthest_digest = end, self._digest_before(end)
        digest = self._furthest_digest if end == self._furthest else self._digest_of_length()
        rows = [self._items[index] for index in range(start, end)]
        return Page(rows, json.dumps([end, digest]), f"item {end - 1}", end == self.count())

    def _is_in_place(self, start: int, digest: str) -> bool:
        return start <= self.count() and digest in (
            self._digest_before(start),
            self._digest_of_length(),
        )

    def _digest_before(self, end: int) -> str:
        item = self._items[end - 1]
        # The key of an unsaved instance may be a default that differs in each run.
        if isinstance(item, Model) and not item._state.adding:
            item = str(item.pk)
        try:
            return _digest(codec.encode(item, True, 2**20))
        except codec.Refusal:
            return self._digest_of_length()

    def _digest_of_length(self) -> str:
        """This serves where the item cannot show that its sequence has changed."""
        return _digest(f"{self.count()} items")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
