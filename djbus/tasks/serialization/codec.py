"""Values as JSON text that reads back exactly, or a refusal that says which value and why."""

import base64
import inspect
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from enum import Enum
from functools import cache, partial
from itertools import chain
from json.encoder import encode_basestring
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.utils.datastructures import MultiValueDict
from django.utils.functional import LazyObject, Promise

from djbus.conf import values
from djbus.tasks.serialization import classes, objects, registered, rows
from djbus.tasks.serialization.tags import DESCRIBED, TAG, Event, Unbuilt, describe, revive

T = TypeVar("T")
DEEPEST = 100
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Python refuses to print or parse integers of more than 4,300 digits.
_LARGEST_INTEGER = 10**4000
_LARGEST_KEY = 2**64
_CONSTANTS = {True: "true", False: "false", None: "null"}
_SCALARS = frozenset((str, int, float, bool, type(None)))
_CONTAINERS = frozenset((list, tuple, dict))
_COMMON = frozenset((datetime, *DESCRIBED))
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


class UnsupportedType(Refusal):
    """The value is refused for its type, and not for its size or its content."""


def encode(value: object, typed: bool, limit: int, depth: int = 0, *, enums: bool = False) -> str:
    """With `typed` off, values follow Django's rules: tuples become lists and bytes strings.

    With `enums` off, a member that is also a plain value, such as a choice, is written as that.
    """
    text = _dumps(_Writer(typed, limit, enums).write(value, depth))
    if len(text) > limit or (not text.isascii() and len(text.encode()) > limit):
        raise _too_large(limit)
    return text


def encode_flat_call(args: Sequence[Any], kwargs: Mapping[str, Any], limit: int) -> str | None:
    """`encode([args, kwargs])` without its walk, for a short call of plain numbers and texts.

    Most calls are such. Any other gives None, and so does one that `encode` might refuse.
    """
    parts = []
    # A character takes at most four bytes.
    room = limit // 4
    flat: Sequence[Any] = (*args, *chain(*kwargs.items())) if kwargs else args
    for value in flat:
        kind = type(value)
        if kind is int and -_LARGEST_KEY < value < _LARGEST_KEY:
            parts.append(str(value))
        elif kind is str and (room := room - len(value)) > 0 and value.isprintable():
            parts.append(encode_basestring(value))
        elif kind is bool or value is None:
            parts.append(_CONSTANTS[value])
        else:
            return None
    keywords = ""
    if kwargs:
        if TAG in kwargs or any(type(name) is not str for name in kwargs):
            return None
        pairs = zip(parts[len(args) :: 2], parts[len(args) + 1 :: 2], strict=True)
        keywords, parts = ",".join(map(":".join, pairs)), parts[: len(args)]
    text = f"[[{','.join(parts)}],{{{keywords}}}]"
    return text if len(text) <= limit // 4 else None


def _too_large(limit: int) -> Refusal:
    return Refusal(
        f'takes the JSON past DJBUS["MAX_PAYLOAD"], which is {limit:,} bytes; '
        "store the data elsewhere and pass a reference to it",
        located=False,
    )


def _check_text(text: str) -> None:
    if found := UNSTORABLE.search(text):
        what = "a NUL character" if found[0] == "\0" else "a lone surrogate"
        raise Refusal(f"contains {what}, which PostgreSQL cannot store")


def _too_deep() -> Refusal:
    return Refusal(f"is nested more than {DEEPEST} levels deep, or contains itself", located=False)


class _Writer:
    __slots__ = ("enums", "limit", "room", "seen", "typed")

    def __init__(self, typed: bool, limit: int, enums: bool) -> None:
        self.typed, self.enums = typed, enums
        # Counts down a lower bound of the size, so a huge value is refused before it is walked.
        self.room = self.limit = limit
        # By id and depth: the container, which keeps its id taken, its size and its JSON form.
        self.seen: dict[tuple[int, int], tuple[object, int, object]] = {}

    def write(self, value: Any, depth: int) -> object:
        if type(value) in _CONTAINERS:
            return self._once(value, depth + 1)
        if type(value) not in _SCALARS:
            if self.typed and type(value) in _COMMON:
                return self._described(value)
            if self.typed and (written := self._object(value, depth + 1)):
                return written
            # A lazy object passes isinstance() as whatever it wraps.
            if isinstance(value, LazyObject):
                raise UnsupportedType(_unsupported(value))
        if isinstance(value, str):
            self._spend(len(value) + 2)
            _check_text(value)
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
        if self.typed and isinstance(value, set | frozenset):
            for item in value:
                self._check_key(item)
            # Equal sets must give equal text, in every process, for a unique key.
            items = sorted(self._container(list(value), depth + 1), key=_dumps)
            return {TAG: ["set" if isinstance(value, set) else "frozenset", items]}
        if self.typed and isinstance(value, DESCRIBED):
            return self._described(value)
        if self.typed and isinstance(value, Event):
            parts = [value.id, value.topic, value.payload, value.headers]
            parts += [value.published_at.timestamp(), value.replayed_from]
            return {TAG: ["event", self.write(parts, depth)]}
        raise UnsupportedType(_unsupported(value))

    def _described(self, value: Any) -> object:
        kind, data = describe(value)
        self._spend(len(TAG) + len(kind) + len(data))
        if kind.endswith("path"):
            _check_text(str(data))
        return {TAG: [kind, data]}

    def _object(self, value: Any, depth: int) -> object:
        """Write an instance of one of the project's classes. Any other value gives None."""
        try:
            found = self._describe(value)
        except ValueError as error:
            raise Refusal(str(error)) from None
        if found is None:
            return None
        if depth > DEEPEST:
            raise _too_deep()
        self._spend(len(TAG) + len(found.kind))
        return {TAG: [found.kind, [self.write(part, depth) for part in found.data]]}

    def _describe(self, value: Any) -> Unbuilt | None:
        kind = type(value)
        if kind is Unbuilt:
            return value  # type: ignore[no-any-return]
        if kind in registered.by_class:
            return Unbuilt("registered", registered.describe(value))
        if isinstance(value, Model):
            return Unbuilt("model", rows.describe(value))
        if issubclass(kind, Enum):
            is_plain = isinstance(value, (str, int, float, bytes, tuple, *DESCRIBED))
            if is_plain and not (self.enums and classes.is_importable(kind)):
                return None
            return Unbuilt("enum", classes.describe_enum(value))
        if classes.is_dataclass(kind) and not isinstance(value, Event | Mapping | Sequence):
            return Unbuilt("dataclass", classes.describe_dataclass(value))
        return None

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

    def _container(self, value: Any, depth: int) -> Any:
        if depth > DEEPEST:
            raise _too_deep()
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
        if self.typed and type(key) in registered.by_class:
            return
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
        return (
            f"is a model instance ({kind}), which Django's own @task cannot carry; "
            "djbus.task can, or pass its primary key"
        )
    if isinstance(value, QuerySet):
        return f"is a QuerySet of {value.model.__name__}; pass list() of it, or what to filter by"
    if isinstance(value, Promise):
        return "is a lazy value; pass str() of it instead"
    if isinstance(value, LazyObject):
        return f"is a lazy object; pass a plain {kind} instead"
    is_known = type(value) in registered.by_class or classes.is_dataclass(type(value))
    if is_known or isinstance(value, (*DESCRIBED, set, frozenset, Enum)):
        return f"is a {kind}, which Django's own @task cannot carry; djbus.task can"
    return (
        f"is of type {kind}, which cannot be stored; pass JSON values, or use djbus.register_type"
    )


def subscripts(path: Sequence[object]) -> str:
    """A path, outermost first, as Python would index it."""
    return "".join(f"[{values.brief(step)}]" for step in path[:8])


_read_plain = json.JSONDecoder().raw_decode
_read_tagged = json.JSONDecoder(object_hook=revive).raw_decode
_read_lazily = json.JSONDecoder(object_hook=partial(revive, build=objects.lazily)).raw_decode


def decode(text: str) -> Any:
    """Read a value outside its job, with no query. `objects.load` reads it for the job itself."""
    return (_read_lazily if TAG in text else _read_plain)(text)[0]


def outline(text: str) -> Any:
    """Read a value without the project's code: what needs a class of that stays `Unbuilt`."""
    return (_read_tagged if TAG in text else _read_plain)(text)[0]


def rebuild(kind: Callable[..., T], parts: Mapping[str, Any]) -> T:
    """Build a value from its stored parts, ignoring any that a later release has added."""
    known = _parameters(kind)
    return kind(**{name: part for name, part in parts.items() if name in known})


@cache
def _parameters(kind: Callable[..., object]) -> frozenset[str]:
    return frozenset(inspect.signature(kind).parameters)
