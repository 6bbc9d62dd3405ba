"""Building the models, dataclasses, enums and registered types of a stored value."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from django.db.models import Model

from djbus.exceptions import RowDeleted
from djbus.tasks.serialization import classes, registered, rows
from djbus.tasks.serialization.rows import LazyRow, Row
from djbus.tasks.serialization.tags import OBJECTS, TAG, Unbuilt, revive

_OBJECT = re.compile(rf'"{TAG}"\s*:\s*\[\s*"(?:{"|".join(OBJECTS)})"')
_BUILDERS: dict[str, Callable[..., object]] = {
    "model": LazyRow,
    "dataclass": classes.build_dataclass,
    "enum": classes.build_enum,
    "registered": registered.build,
}


def has_any(text: str | None) -> bool:
    """Whether loading this text may import or query."""
    return text is not None and TAG in text and _OBJECT.search(text) is not None


def within(text: str | None) -> list[Unbuilt]:
    found: list[Unbuilt] = []

    def note(one: Unbuilt) -> Unbuilt:
        found.append(one)
        return one

    if text and has_any(text):
        json.loads(text, object_hook=partial(revive, build=note))
    return found


def lazily(one: Unbuilt) -> object:
    """What cannot be built stays as it is, so that a job can be viewed by any code."""
    try:
        return _BUILDERS[one.kind](*one.data)
    except Exception:  # noqa: BLE001
        return one


def fetch(texts: Iterable[str | None]) -> dict[Row, Model]:
    """Read the rows that these texts name. A text that is unfit fails later, in its own `load`."""
    wanted: list[Row] = []
    for text in texts:
        with suppress(Exception):
            wanted += [Row.read(*one.data) for one in within(text) if one.kind == "model"]
    return rows.fetch(wanted)


def load(text: str | None, fetched: Mapping[Row, Model] | None = None) -> Any:
    """Give a value as a task gets it, with each model read afresh unless it has been `fetched`."""
    if text is None:
        return None
    found = fetch([text]) if fetched is None else fetched

    def build(one: Unbuilt) -> object:
        if one.kind == "model":
            return rows.instance_of(Row.read(*one.data), found)
        return _BUILDERS[one.kind](*one.data)

    try:
        return json.loads(text, object_hook=partial(revive, build=build) if TAG in text else None)
    except RowDeleted as error:
        # The frames of the JSON decoder would make a missing row look like a fault in parsing.
        raise error.with_traceback(None) from None


def contents(value: Any) -> object:
    """What such an object holds, as plain values in which to look for secrets. Others give None."""
    kind = type(value)
    with suppress(ValueError):
        if kind is Unbuilt:
            return value.data[1] if value.kind == "model" else value.data[1:]
        if kind in registered.by_class:
            return registered.describe(value)[1:]
        if isinstance(value, Model):
            return rows.describe(value)[1]
    return classes.state_of(value) if classes.is_dataclass(kind) else None
