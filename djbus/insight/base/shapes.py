"""Answers as JSON, the same for the command line and for MCP.

A shape still holds insight's own values, such as a `Moment`, so that a table can word them.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from djbus.insight.base import wording
from djbus.insight.base.reasons import Reason

Shape = dict[str, Any]


def plain(value: object) -> Any:
    """Convert to JSON's types. Times become ISO 8601 in UTC, and durations become seconds."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return round(value, 6)
        case datetime():
            return value.astimezone(UTC).isoformat()
        case timedelta():
            return plain(value.total_seconds())
        case wording.Moment():
            return plain(value.at)
        case wording.Phrase():
            return str(value)
        case Reason():
            # An error's message may hold private data, so it is given only with payloads.
            facts = {name: one for name, one in value.facts.items() if name != "message"}
            return {"code": value.code, "text": str(value), "facts": plain(facts)}
        case Mapping():
            return _object(value)
        case list() | tuple():
            return [plain(one) for one in value]
    if is_dataclass(value):
        return _object({field.name: getattr(value, field.name) for field in fields(value)})
    return str(value)


def _object(mapping: Mapping[Any, object]) -> Shape:
    made: Shape = {}
    for key, value in mapping.items():
        if isinstance(value, wording.Count):
            made |= {key: value.value, f"{key}_capped": value.more}
        else:
            made[str(key)] = plain(value)
    return made
