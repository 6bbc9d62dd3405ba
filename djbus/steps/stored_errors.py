"""The error of a step that its task went on from, stored so that a replay can raise it again."""

import json
import sys
from contextlib import suppress
from functools import reduce
from typing import Any

from djbus.tasks.serialization import codec, errors

_LARGEST_PART = 10_000


def pack(error: Exception) -> dict[str, Any]:
    """Its classes, and those of its arguments and attributes that a payload could hold."""
    arguments = _text(error.args) or _text((errors.describe(error).message,))
    attributes = {name: _text(value) for name, value in vars(error).items() if name.isidentifier()}
    return {
        "classes": [[kind.__module__, kind.__qualname__] for kind in type(error).__mro__],
        "arguments": arguments,
        "attributes": {name: text for name, text in attributes.items() if text},
    }


def _text(value: object) -> str | None:
    with suppress(codec.Refusal):
        return codec.encode(value, True, _LARGEST_PART)
    return None


def rebuild(detail: str | None, step: str) -> Exception:
    """A stored row names only exception classes of modules that are imported already."""
    stored = json.loads(detail or "{}")["error"]
    arguments = codec.decode(stored["arguments"])
    candidates = (_blank(module, name, arguments) for module, name in stored["classes"])
    error = next((one for one in candidates if one is not None), Exception())
    error.args = arguments
    vars(error).update({name: codec.decode(text) for name, text in stored["attributes"].items()})
    error.add_note(
        f"The step {step!r} raised this in an earlier run, and the job went on from it. "
        "To run that step again, redrive the job from it."
    )
    return error


def _blank(module: str, name: str, arguments: tuple[Any, ...]) -> Exception | None:
    """An instance made without `__init__`, whose parameters need not match its `args`."""
    with suppress(KeyError, AttributeError, TypeError, ValueError):
        kind = reduce(getattr, name.split("."), sys.modules[module])
        if isinstance(kind, type) and issubclass(kind, Exception):
            return kind.__new__(kind, *arguments)
    return None
