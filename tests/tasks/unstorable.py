"""Values that no job can carry, each with words that its refusal must contain."""

from decimal import Decimal
from pathlib import PurePath

from django.http import QueryDict
from django.utils.functional import SimpleLazyObject
from django.utils.translation import gettext_lazy

from tests.project.models import Note


def nested(levels, width=1):
    value = []
    for _ in range(levels):
        value = [value] * width
    return value


def self_referring():
    value = {}
    value["a"] = value["b"] = value
    return value


# The vast ones take little memory as they are, and would never finish being written out.
VALUES = {
    "NUL": (lambda: "a\0b", "NUL"),
    "NUL in a key": (lambda: {"a\0": 1}, "NUL"),
    "surrogate": (lambda: ["\ud800"], "surrogate"),
    "NaN": (lambda: float("nan"), "nan"),
    "infinity": (lambda: {"a": float("-inf")}, "-inf"),
    "model": (lambda: Note(pk=1), "primary key"),
    "lazy model": (
        lambda: SimpleLazyObject(lambda: Note(pk=1)),
        "Note.*primary key",
    ),
    "queryset": (Note.objects.all, "QuerySet"),
    "lazy text": (lambda: gettext_lazy("Yes"), "lazy"),
    "lazy object": (lambda: SimpleLazyObject(lambda: "text"), "lazy"),
    "NUL in a path": (lambda: PurePath("a\0"), "NUL|Path"),
    "another class": (object, "object.*register_type"),
    "sequence in a set": (lambda: {range(2)}, "set|key"),
    "form data": (lambda: QueryDict("a=1&a=2"), "repeated"),
    "sequence as a key": (lambda: {(1, range(2)): 1}, "key"),
    "2 MB": (lambda: "x" * 2_000_000, "MAX_PAYLOAD"),
    "2 MB once encoded": (lambda: "€" * 700_000, "MAX_PAYLOAD"),
    "2 MB once escaped": (lambda: "\x01" * 350_000, "MAX_PAYLOAD"),
    "1,000 levels": (lambda: nested(1000), "nested"),
    "itself": (self_referring, "itself"),
    "vast integer": (lambda: 10**5000, "digits"),
    "vast integer as a key": (lambda: {10**5000: 1}, "digits"),
    "vast range": (lambda: range(10**30), "MAX_PAYLOAD"),
    "vast by sharing": (lambda: nested(20, width=100), "MAX_PAYLOAD"),
    "vast by long integers": (lambda: [10**3999] * 300_000, "MAX_PAYLOAD"),
    "vast by long decimals": (lambda: [Decimal("9" * 500_000)] * 300_000, "MAX_PAYLOAD|Decimal"),
}
