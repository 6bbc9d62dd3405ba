"""Values as JSON text that reads back exactly, or a refusal that says which value and why."""

import base64
import inspect
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from django.db.models import Model
from django.utils.datastructures import MultiValueDict
from django.utils.functional import LazyObject, Promise

from djbus.conf import values
from djbus.tasks.serialization.tags import DESCRIBED, TAG, Event, describe, revive

T = TypeVar("T")
DEEPEST = 100
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Python refuses to print or parse integers of more than 4,300 digits.
_LARGEST_INTEGER = 10**4000
_SCALARS = frozenset((str, int, float, bool, type(None)))
_CONTAINERS = frozenset((list, tuple, dict))
_WORTH_REMEMBERING = 100
_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class Refusal(Exception):
    """`reason` completes a sentence about the value that `path`, innermost first, leads to."""

    def __init__(self, reason: str, *, located: bool = True) -> None:
        self.reason = reason
        self.located = located
        self.path: list[object] = []

    def explain(self, skip: int = 0) -> str:
        """The path less its `skip` outer steps, and then the reason."""
        inside = subscripts(self.path[::-1][skip:]) if self.located else ""
        return f"{inside} {self.reason}"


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
    __slots__ = ("limit", "room", "seen", "typed")

    def __init__(self, typed: bool, limit: int) -> None:
        self.typed = typed
        # Counts down a lower bound of the size, so a huge value is refused before it is walked.
        self.room = self.limit = limit
        # By id and depth: the container, which keeps its id taken, its size and its JSON form.
        self.seen: dict[tuple[int, int], tuple[object, int, object]] = {}

    def write(self, value: Any, depth: int) -> object:
        if type(value) in _CONTAINERS:
            return self._once(value, depth + 1)
        # A lazy object passes isinstance() as whatever it wraps.
        if type(value) not in _SCALARS and isinstance(value, LazyObject):
            raise Refusal(_unsupported(value))
        if isinstance(value, str):
            self._spend(len(value) + 2)
            if found := UNSTORABLE.search(value):
                what = "a NUL character" if found[0] == "\0" else "a lone surrogate"
                raise Refusal(f"contains {what}, which PostgreSQL cannot store")
            return value
        if isinstance(value, int):
            if abs(value) >= _LARGEST_INTEGER:
                raise Refusal("is an integer of more than 4,000 digits")
            self._spend(value.bit_length() // 4)
            return value
        if value is None:
            return None
        if isinstance(value, float):
            if not math.isfinite(value):
                raise Refusal(f"is {value}, which JSON cannot hold")
            return value
        if isinstance(value, bytes) or (self.typed and isinstance(value, bytearray)):
            return self._bytes(value, depth)
        if isinstance(value, Mapping | Sequence):
            return self._container(value, depth + 1)
        if self.typed and isinstance(value, DESCRIBED):
            kind, data = describe(value)
            self._spend(len(TAG) + len(kind) + len(data))
            return {TAG: [kind, data]}
        if self.typed and isinstance(value, Event):
            parts = [value.id, value.topic, value.payload, value.headers]
            parts += [value.published_at.timestamp(), value.replayed_from]
            return {TAG: ["event", self.write(parts, depth)]}
        raise Refusal(_unsupported(value))

    def _spend(self, size: int) -> None:
        self.room -= size
        if self.room < 0:
            raise _too_large(self.limit)

    def _bytes(self, value: bytes | bytearray, depth: int) -> object:
        if self.typed:
            self._spend(len(TAG) + len(value))
            kind = "bytes" if isinstance(value, bytes) else "bytearray"
            return {TAG: [kind, base64.b64encode(value).decode()]}
        try:
            return self.write(value.decode(), depth)
        except UnicodeDecodeError:
            raise Refusal("is bytes that are not UTF-8; djbus.task can carry those") from None

    def _once(self, value: Any, depth: int) -> object:
        """Write a shared container once: a few nested, shared lists can hold billions of items."""
        if self.seen and (known := self.seen.get((id(value), depth))):
            self._spend(known[1])
            return known[2]
        before = self.room
        written = self._container(value, depth)
        if before - self.room > _WORTH_REMEMBERING:
            self.seen[id(value), depth] = (value, before - self.room, written)
        return written

    def _container(self, value: Any, depth: int) -> object:
        if depth > DEEPEST:
            reason = f"is nested more than {DEEPEST} levels deep, or contains itself"
            raise Refusal(reason, located=False)
        if isinstance(value, MultiValueDict):
            raise Refusal("would lose its repeated values; pass .dict() or dict(.lists())")
        try:
            # Brackets and commas.
            self._spend(len(value) + 1)
        except OverflowError:
            raise _too_large(self.limit) from None
        step: object = None
        try:
            if type(value) is list or not isinstance(value, Mapping):
                items = []
                for step, item in enumerate(value):  # noqa: B007
                    items.append(self.write(item, depth))
                return {TAG: ["tuple", items]} if self.typed and isinstance(value, tuple) else items
            pairs = []
            for step, item in value.items():
                if type(step) is not str:
                    self._check_key(step)
                pairs.append((self.write(step, depth), self.write(item, depth)))
        except Refusal as refusal:
            refusal.path.append(step)
            raise
        if all(isinstance(key, str) and key != TAG for key, _ in pairs):
            return dict(pairs)
        return {TAG: ["dict", pairs]}

    def _check_key(self, key: object, depth: int = 0) -> None:
        """A key that was read back as a list or a dict could not be hashed."""
        if isinstance(key, tuple):
            if not self.typed:
                raise Refusal("has a tuple as its key; djbus.task can carry that")
            for part in key if depth < DEEPEST else ():
                self._check_key(part, depth + 1)
        elif isinstance(key, Mapping | Sequence) and not isinstance(key, str | bytes):
            raise Refusal(f"has a {type(key).__name__} in its key, which cannot be stored")


def _unsupported(value: object) -> str:
    kind = value.__class__.__name__
    if isinstance(value, Model):
        return f"is a model instance ({kind}); pass its primary key instead"
    if isinstance(value, Promise):
        return "is a lazy value; pass str() of it instead"
    if isinstance(value, LazyObject):
        return f"is a lazy object; pass a plain {kind} instead"
    if isinstance(value, DESCRIBED):
        return f"is a {kind}, which Django's own @task cannot carry; djbus.task can"
    return f"is of type {kind}, which cannot be stored; pass JSON values"


def subscripts(path: Sequence[object]) -> str:
    """A path, outermost first, as Python would index it."""
    return "".join(f"[{values.brief(step)}]" for step in path[:8])


_read_plain = json.JSONDecoder().raw_decode
_read_tagged = json.JSONDecoder(object_hook=revive).raw_decode


def decode(text: str) -> Any:
    return (_read_tagged if TAG in text else _read_plain)(text)[0]


def rebuild(kind: Callable[..., T], parts: Mapping[str, Any]) -> T:
    """Build a value from its stored parts, ignoring any that a later release has added."""
    known = _parameters(kind)
    return kind(**{name: part for name, part in parts.items() if name in known})


@cache
def _parameters(kind: Callable[..., object]) -> frozenset[str]:
    return frozenset(inspect.signature(kind).parameters)
