"""Arguments, results and labels as text to show: secrets hidden, and cut to size."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS

from djbus.conf.language import gettext as _
from djbus.tasks.serialization import redaction
from djbus.tasks.serialization.errors import storable
from djbus.tasks.serialization.redaction import is_secret
from djbus.tasks.serialization.secret_arguments import SecretArguments
from djbus.tasks.serialization.tags import REDACTED, TAG

LONGEST_SHOWN = 20_000
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


def _load(text: str) -> Any:
    secret: dict[str, bool] = {}

    def shown(key: object, value: object) -> object:
        if (name := str(key)) not in secret:
            secret[name] = is_secret(name)
        return REDACTED if secret[name] else value

    def hide(mapping: dict[str, Any]) -> dict[str, Any]:
        match mapping.get(TAG):
            case ["dict", list(pairs)] if len(mapping) == 1:
                return {TAG: ["dict", [[key, shown(key, value)] for key, value in pairs]]}
            case [str(), _] if len(mapping) == 1:
                return mapping
        return {key: shown(key, value) for key, value in mapping.items()}

    return json.loads(text, object_hook=hide)


def load_call(payload: str, secret: SecretArguments) -> tuple[list[Any], dict[str, Any]]:
    args, kwargs = _load(payload)
    pairs = kwargs[TAG][1] if TAG in kwargs else kwargs.items()
    named = {key: REDACTED if secret.has_name(key) else value for key, value in pairs}
    count = len(args)
    return (
        [REDACTED if secret.has_position(at, one, count) else one for at, one in enumerate(args)],
        {TAG: ["dict", list(named.items())]} if TAG in kwargs else named,
    )


def literal(value: Any) -> str:
    match value:
        case {"__djbus__": ["tuple", list(items)]}:
            return f"({', '.join(map(literal, items))}{',' * (len(items) == 1)})"
        case {"__djbus__": ["dict", list(pairs)]}:
            return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in pairs) + "}"
        case {"__djbus__": ["datetime" | "time" as kind, [str(text), *_]]}:
            return f'{kind}("{text}")'
        case {"__djbus__": ["event", [_, topic, payload, *_]]}:
            return f"Event({literal(topic)}, {literal(payload)})"
        case {"__djbus__": ["set" | "frozenset" as kind, list(items)]}:
            inside = "{" + ", ".join(map(literal, items)) + "}" if items else ""
            return inside if items and kind == "set" else f"{kind}({inside})"
        case {"__djbus__": ["model", [str(label), dict(key), str(database)]]}:
            using = {} if database == DEFAULT_DB_ALIAS else {"using": database}
            return _call(label, key | using)
        case {"__djbus__": ["dataclass" | "registered", [str(path), dict(fields), *_]]} if (
            TAG not in fields
        ):
            return _call(path.rpartition(":")[2], fields)
        case {"__djbus__": ["registered", [str(name), data]]}:
            return f"{name}({literal(data)})"
        case {"__djbus__": ["enum", [str(path), member, *_]]}:
            kind, parts = path.rpartition(":")[2], member if isinstance(member, list) else [member]
            shown = (
                f"{kind}.{one}" if isinstance(one, str) else f"{kind}({one})"
                for one in parts or [0]
            )
            return " | ".join(shown)
        case {"__djbus__": [str(kind), data]}:
            inside = ", ".join(map(literal, data)) if isinstance(data, list) else literal(data)
            return f"{kind}({inside})"
        case dict():
            return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
        case list():
            return f"[{', '.join(map(literal, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _call(name: str, fields: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={literal(one)}' for key, one in fields.items())})"


class ShownRow(NamedTuple):
    text: str
    label: str
    key: list[Any]
    database: str


def rows(payload: str, result: str | None, secret: SecretArguments) -> list[ShownRow]:
    """List the model instances of a job, leaving out any that is hidden or has a hidden key."""
    try:
        return list(_rows_in([*load_call(payload, secret), _load(result or "null")]))
    except _UNREADABLE:
        return []


def _rows_in(value: Any) -> Iterator[ShownRow]:
    match value:
        case {"__djbus__": ["model", [str(label), dict(key), str(database)]]}:
            if REDACTED not in key.values():
                yield ShownRow(literal(value), label, list(key.values()), database)
        case dict():
            yield from _rows_in(list(value.values()))
        case list() | tuple():
            for one in value:
                yield from _rows_in(one)


def arguments(payload: str, secret: SecretArguments, longest: int = LONGEST_SHOWN) -> str:
    """Show arguments as a call would have them, one to a line."""
    try:
        args, kwargs = load_call(payload, secret)
        pairs = kwargs[TAG][1] if TAG in kwargs else kwargs.items()
        lines = [*map(literal, args), *(f"{key}={literal(value)}" for key, value in pairs)]
    except _UNREADABLE:
        return _("(cannot be read)")
    return storable(",\n".join(lines), longest)


def result(text: str | None, longest: int = LONGEST_SHOWN) -> str:
    try:
        return storable(literal(_load(text or "null")), longest)
    except _UNREADABLE:
        return _("(cannot be read)")


def editable(payload: str, secret: SecretArguments) -> str:
    try:
        args, kwargs = load_call(payload, secret)
    except _UNREADABLE:
        args, kwargs = [], {}
    text = json.dumps({"args": args, "kwargs": kwargs}, ensure_ascii=False, indent=2)
    return storable(text, len(text))


def of_event(payload: str) -> str:
    """Extract the event's own payload from that of its delivery, for editing."""
    try:
        [[event], _keywords] = _load(payload)
        text = json.dumps(event[TAG][1][2], ensure_ascii=False, indent=2)
    except _UNREADABLE:
        text = "null"
    return storable(text, len(text))


def labels(stored: Mapping[str, Any] | None) -> list[tuple[str, str]]:
    return list(redaction.labels(stored).items())
