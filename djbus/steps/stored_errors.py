"""The error of a step that its task went on from, stored so that a replay can raise it again."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

from djbus.tasks.serialization import codec, errors

_LARGEST_PART = 10_000
_MOST_MEMBERS = 100


def pack(error: Exception, scrub: Callable[[str], str]) -> dict[str, Any]:
    """Its classes, and those of its arguments and attributes that a payload could hold."""
    own = error.args
    members: Sequence[Exception] = ()
    if isinstance(error, ExceptionGroup):
        own, members = (error.message,), error.exceptions[:_MOST_MEMBERS]
    arguments = _text(own, scrub) or _text((errors.describe(error, scrub).message,), str)
    attributes = {
        name: _text(one, scrub) for name, one in vars(error).items() if name.isidentifier()
    }
    return {
        "classes": [[kind.__module__, kind.__qualname__] for kind in type(error).__mro__],
        "arguments": arguments,
        "members": [pack(one, scrub) for one in members],
        "attributes": {name: text for name, text in attributes.items() if text},
    }


def _text(value: object, scrub: Callable[[str], str]) -> str | None:
    """None if the value cannot be stored, or has a secret elsewhere than in its plain strings."""
    with suppress(codec.Refusal, RecursionError):
        text = codec.encode(_scrubbed(value, scrub), True, _LARGEST_PART)
        return text if scrub(text) == text else None
    return None


def _scrubbed(value: Any, scrub: Callable[[str], str]) -> Any:
    if type(value) is dict:
        return {key: _scrubbed(one, scrub) for key, one in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_scrubbed(one, scrub) for one in value)
    return scrub(value) if type(value) is str else value


def rebuild(detail: str | None, step: str) -> Exception:
    error = _unpack(json.loads(detail or "{}")["error"])
    error.add_note(
        f"The step {step!r} raised this in an earlier run, and the job went on from it. "
        "To run that step again, redrive the job from it."
    )
    return error


def _unpack(stored: dict[str, Any]) -> Exception:
    """A stored row names only exception classes of modules that are imported already."""
    arguments = codec.decode(stored["arguments"])
    if members := stored["members"]:
        arguments = (*arguments, [_unpack(one) for one in members])
    candidates = (_blank(module, name, arguments) for module, name in stored["classes"])
    error = next((one for one in candidates if one is not None), Exception())
    error.args = arguments
    vars(error).update({name: codec.decode(text) for name, text in stored["attributes"].items()})
    return error


def _blank(module: str, name: str, arguments: tuple[Any, ...]) -> Exception | None:
    """An instance made without `__init__`, whose parameters need not match its `args`."""
    with suppress(KeyError, AttributeError, TypeError, ValueError):
        kind = reduce(getattr, name.split("."), sys.modules[module])
        if isinstance(kind, type) and issubclass(kind, Exception):
            return kind.__new__(kind, *arguments)
    return None
