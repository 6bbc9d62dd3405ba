"""What JSON has no word for, `djbus.Event` included, written as `{"__djbus__": [kind, data]}`."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

TAG = "__djbus__"
# What is shown in place of a value that DJBUS["REDACT"] hides.
REDACTED = "[redacted]"
DESCRIBED = (UUID, Decimal, date, time, timedelta, PurePath)


@dataclass(frozen=True)
class Event:
    """What a subscriber is given. `replayed_from` is the id of the event that this one repeats."""

    id: str
    topic: str
    payload: Any
    headers: Mapping[str, Any]
    # In UTC.
    published_at: datetime
    replayed_from: str | None = None


@dataclass(frozen=True, eq=False)
class Unbuilt:
    """A model, dataclass, enum or registered type as it is stored, read without its class."""

    kind: str
    # The name of its class or type, and then what that is built from.
    data: list[Any]

    def __post_init__(self) -> None:
        match self.kind, self.data:
            case (
                ("model", [str(), dict(), str()])
                | ("dataclass", [str(), dict()] | [str(), dict(), dict()])
                | ("enum", [str(), str() | list()] | [str(), str(), _])
                | ("registered", [str(), _])
            ):
                return
        raise ValueError(f"that is not how a {self.kind} is stored")


def describe(
    value: UUID | Decimal | date | time | timedelta | PurePath,
) -> tuple[str, Sequence[object]]:
    if isinstance(value, PurePath):
        pure = "windows_path" if isinstance(value, PureWindowsPath) else "posix_path"
        return "path" if isinstance(value, Path) else pure, str(value)
    if isinstance(value, datetime | time):
        zone = value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
        kind = "datetime" if isinstance(value, datetime) else "time"
        return kind, [value.isoformat(), zone, value.fold]
    if isinstance(value, date):
        return "date", value.isoformat()
    if isinstance(value, timedelta):
        return "timedelta", [value.days, value.seconds, value.microseconds]
    return "uuid" if isinstance(value, UUID) else "decimal", str(value)


def _moment(parse: Callable[[str], Any], data: list[Any]) -> Any:
    text, zone, fold = data
    value = parse(text).replace(fold=fold)
    return value.replace(tzinfo=ZoneInfo(zone)) if zone else value


def _event(data: list[Any]) -> Event:
    identity, topic, payload, headers, published_at, replayed_from = data
    moment = datetime.fromtimestamp(published_at, UTC)
    return Event(identity, topic, payload, headers, moment, replayed_from)


_READERS: dict[str, Callable[[Any], object]] = {
    "bytearray": lambda data: bytearray(base64.b64decode(data)),
    "bytes": base64.b64decode,
    "date": date.fromisoformat,
    "datetime": lambda data: _moment(datetime.fromisoformat, data),
    "decimal": Decimal,
    "dict": dict,
    "event": _event,
    "frozenset": frozenset,
    "path": Path,
    "posix_path": PurePosixPath,
    "set": set,
    "time": lambda data: _moment(time.fromisoformat, data),
    "timedelta": lambda data: timedelta(*data),
    "tuple": tuple,
    "uuid": UUID,
    "windows_path": PureWindowsPath,
}
# The kinds of value that need the project's classes.
OBJECTS = ("model", "dataclass", "enum", "registered")


def revive(mapping: dict[str, Any], build: Callable[[Unbuilt], object] = lambda one: one) -> object:
    if TAG not in mapping:
        return mapping
    kind, data = mapping[TAG]
    return build(Unbuilt(kind, data)) if kind in OBJECTS else _READERS[kind](data)
