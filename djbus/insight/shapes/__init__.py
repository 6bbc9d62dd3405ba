"""Answers as JSON, the same for the command line and for MCP."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from djbus.insight import wording
from djbus.insight.reasons import Reason

Shape = dict[str, Any]


def plain(value: object) -> Any:
    """In JSON's types. Times are ISO 8601 in UTC, and durations are seconds."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return round(value, 4)
        case datetime():
            return value.astimezone(UTC).isoformat()
        case timedelta():
            return plain(value.total_seconds())
        case wording.Moment():
            return plain(value.at)
        case wording.Count():
            return value.value
        case wording.Phrase():
            return str(value)
        case Reason():
            return {"code": value.code, "text": str(value), "facts": plain(value.facts)}
        case Mapping():
            return {str(key): plain(one) for key, one in value.items()}
        case list() | tuple():
            return [plain(one) for one in value]
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    return str(value)
