"""Putting back the hidden values that an operator left alone in an edit."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from djbus.tasks.serialization.tags import REDACTED

_UNREADABLE = (ValueError, TypeError, LookupError, RecursionError)


def restored(typed: str, stored: object, hide: Callable[[Any], str]) -> str:
    """The typed JSON with the stored value in the place of each marker that stayed where it was.

    `hide` gives the text that the dialog shows for a value. Any other marker is left, to be
    refused: it could stand for the wrong secret, or bring one to a place where it would show.
    """
    if REDACTED not in typed:
        return typed
    try:
        edited = json.loads(typed.lstrip("\ufeff"))
        whole = _merged(edited, json.loads(hide(stored)), stored)
        stays_hidden = set(_markers(edited)) <= set(_markers(json.loads(hide(whole))))
        return json.dumps(whole, ensure_ascii=False) if stays_hidden else typed
    except _UNREADABLE:
        return typed


def _merged(edited: Any, shown: Any, stored: Any) -> Any:
    if isinstance(edited, dict) and isinstance(shown, dict):
        return {
            key: _merged(one, shown[key], stored[key]) if key in shown else one
            for key, one in edited.items()
        }
    if isinstance(edited, list) and isinstance(shown, list):
        places = [_former_place(at, edited, shown) for at in range(len(edited))]
        return [
            one if at is None else _merged(one, shown[at], stored[at])
            for one, at in zip(edited, places, strict=True)
        ]
    return stored if isinstance(edited, str) and REDACTED in edited and edited == shown else edited


def _former_place(at: int, edited: list[Any], shown: list[Any]) -> int | None:
    """Where an item of a list was before the edit, if that is certain."""
    if not list(_markers(item := edited[at])):
        return None
    if item == REDACTED:
        # The value of a command's option follows that option. Any other stays in its place.
        if at and str(option := edited[at - 1]).startswith("-") and shown.count(option) == 1:
            return place if (place := shown.index(option) + 1) < len(shown) else None
        return at if at < len(shown) else None
    if shown.count(item) == 1:
        return shown.index(item)
    if len(edited) == len(shown) and (item == shown[at] or shown[at] not in edited):
        return at
    # An edited item can be told in a list of another length only if no other holds a secret.
    holders = [place for place, one in enumerate(shown) if list(_markers(one))]
    return holders[0] if len(holders) == 1 else None


def _markers(value: Any, *path: object) -> Iterator[tuple[object, ...]]:
    if isinstance(value, dict | list):
        for key, one in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _markers(one, *path, key)
    elif isinstance(value, str) and REDACTED in value:
        yield path
