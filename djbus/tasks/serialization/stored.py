"""Values that are stored by the names of their parts, perhaps by a later release."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


def rebuild(kind: Callable[..., T], parts: Mapping[str, Any]) -> T:
    """Build the value, ignoring unknown parts, so that this release runs beside a later one."""
    known = _parameters(kind)
    return kind(**{name: part for name, part in parts.items() if name in known})


@cache
def _parameters(kind: Callable[..., object]) -> frozenset[str]:
    return frozenset(inspect.signature(kind).parameters)
