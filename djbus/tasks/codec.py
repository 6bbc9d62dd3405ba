"""Values as JSON text that reads back exactly, or a refusal that says which value and why.

What JSON has no word for is written as `{"__djbus__": [kind, data]}`.
"""

import base64
import json
import math
import re
import reprlib
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from django.db.models import Model
from django.utils.datastructures import MultiValueDict
from django.utils.functional import Promise

DEEPEST = 100
TAG = "__djbus__"
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Python refuses to print or parse integers of more than 4,300 digits.
_LARGEST_INTEGER = 10**4000
_TYPED = (UUID, Decimal, date, time, timedelta)
_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class Refusal(Exception):
    """`reason` completes a sentence about the value that `path`, innermost first, leads to."""

    def __init__(self, reason: str, *, located: bool = True) -> None:
        self.reason = reason
        self.located = located
        self.path: list[object] = []


def encode(value: object, typed: bool, limit: int, depth: int = 0) -> str:
    """With `typed` off, values follow Django's rules: tuples become lists and bytes strings."""
    text = _dumps(_Writer(typed, limit).write(value, depth))
    if len(text) > limit or (not text.isascii() and len(text.encode()) > limit):
        raise _too_large(limit)
    return text


def _too_large(limit: int) -> Refusal:
    return Refusal(
        f'takes the JSON past DJBUS["MAX_PAYLOAD"], which is {limit:,} bytes; '
        "store the data elsewhere and pass a reference to it",
        located=False,
    )


class _Writer:
    __slots__ = ("limit", "room", "typed")

    def __init__(self, typed: bool, limit: int) -> None:
        self.typed = typed
        # Counts down a lower bound of the size, so a huge value is refused before it is walked.
        self.room = self.limit = limit

    def write(self, value: Any, depth: int) -> object:
        self.room -= len(value) + 2 if isinstance(value, str | bytes | bytearray) else 1
        if self.room < 0:
            raise _too_large(self.limit)
        if isinstance(value, str):
            if found := UNSTORABLE.search(value):
                what = "a NUL character" if found[0] == "\0" else "a lone surrogate"
                raise Refusal(f"contains {what}, which PostgreSQL cannot store")
            return value
        if isinstance(value, int):
            if abs(value) >= _LARGEST_INTEGER:
                raise Refusal("is an integer of more than 4,000 digits")
            return value
        if value is None:
            return None
        if isinstance(value, float):
            if not math.isfinite(value):
                raise Refusal(f"is {value}, which JSON cannot hold")
            return value
        if isinstance(value, bytes | bytearray):
            return self._bytes(bytes(value), depth)
        if isinstance(value, list | tuple | dict | Mapping | Sequence):
            return self._container(value, depth + 1)
        if self.typed and isinstance(value, _TYPED):
            return {TAG: _describe(value)}
        raise Refusal(_unsupported(value))

    def _bytes(self, value: bytes, depth: int) -> object:
        if self.typed:
            return {TAG: ["bytes", base64.b64encode(value).decode()]}
        self.room += len(value) + 2
        try:
            return self.write(value.decode(), depth)
        except UnicodeDecodeError:
            raise Refusal("is bytes that are not UTF-8; djbus.task can carry those") from None

    def _container(self, value: Any, depth: int) -> object:
        if depth > DEEPEST:
            reason = f"is nested more than {DEEPEST} levels deep, or contains itself"
            raise Refusal(reason, located=False)
        if isinstance(value, MultiValueDict):
            raise Refusal("would lose its repeated values; pass .dict() or dict(.lists())")
        step: object = None
        try:
            if isinstance(value, list | tuple) or not isinstance(value, dict | Mapping):
                items = []
                for step, item in enumerate(value):  # noqa: B007
                    items.append(self.write(item, depth))
                return {TAG: ["tuple", items]} if self.typed and isinstance(value, tuple) else items
            pairs = []
            for step, item in value.items():
                if not self.typed and isinstance(step, tuple):
                    raise Refusal("has a tuple as its key; djbus.task can carry that")
                pairs.append((self.write(step, depth), self.write(item, depth)))
        except Refusal as refusal:
            refusal.path.append(step)
            raise
        if all(isinstance(key, str) and key != TAG for key, _ in pairs):
            return dict(pairs)
        return {TAG: ["dict", pairs]}


def _describe(value: UUID | Decimal | date | time | timedelta) -> list[object]:
    if isinstance(value, datetime | time):
        zone = value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
        kind = "datetime" if isinstance(value, datetime) else "time"
        return [kind, [value.isoformat(), zone, value.fold]]
    if isinstance(value, date):
        return ["date", value.isoformat()]
    if isinstance(value, timedelta):
        return ["timedelta", [value.days, value.seconds, value.microseconds]]
    return ["uuid" if isinstance(value, UUID) else "decimal", str(value)]


def _unsupported(value: object) -> str:
    kind = type(value).__name__
    if isinstance(value, Model):
        return f"is a model instance ({kind}); pass its primary key instead"
    if isinstance(value, Promise):
        return "is a lazy value; pass str() of it instead"
    if isinstance(value, _TYPED):
        return f"is a {kind}, which Django's own @task cannot carry; djbus.task can"
    return f"is of type {kind}, which cannot be stored; pass JSON values"


def subscripts(path: Sequence[object]) -> str:
    """A path, outermost first, as Python would index it."""
    return "".join(f"[{reprlib.repr(step)}]" for step in path[:8])


def _moment(parse: Callable[[str], Any], data: list[Any]) -> Any:
    text, zone, fold = data
    value = parse(text).replace(fold=fold)
    return value.replace(tzinfo=ZoneInfo(zone)) if zone else value


_READERS: dict[str, Callable[[Any], object]] = {
    "bytes": base64.b64decode,
    "date": date.fromisoformat,
    "datetime": lambda data: _moment(datetime.fromisoformat, data),
    "decimal": Decimal,
    "dict": dict,
    "time": lambda data: _moment(time.fromisoformat, data),
    "timedelta": lambda data: timedelta(*data),
    "tuple": tuple,
    "uuid": UUID,
}


def _revive(mapping: dict[str, Any]) -> object:
    if TAG not in mapping:
        return mapping
    kind, data = mapping[TAG]
    return _READERS[kind](data)


_read_plain = json.JSONDecoder().raw_decode
_read_tagged = json.JSONDecoder(object_hook=_revive).raw_decode


def decode(text: str) -> Any:
    return (_read_tagged if TAG in text else _read_plain)(text)[0]
