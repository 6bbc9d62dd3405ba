"""The types that a project has taught djbus to store."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from djbus.conf import values
from djbus.exceptions import InvalidOption, UnknownType
from djbus.tasks.serialization.tags import DESCRIBED

T = TypeVar("T")
_BUILT_IN = (str, int, float, bool, bytes, list, tuple, dict, datetime, *DESCRIBED)


class Registered(NamedTuple):
    kind: type
    name: str
    dump: Callable[[Any], object]
    load: Callable[[Any], object]


by_class: dict[type, Registered] = {}
_by_name: dict[str, Registered] = {}


def register_type(
    cls: type[T], *, name: str, dump: Callable[[T], object], load: Callable[[Any], T]
) -> None:
    """Let instances of exactly this class be arguments, results and payloads of events.

        djbus.register_type(Money, name="money", dump=str, load=Money.parse)

    `dump` gives any value that djbus can store, and `load` is given that value.
    """
    if not isinstance(cls, type) or not (callable(dump) and callable(load)):
        raise InvalidOption("register_type() takes a class, and functions as dump and load.")
    if cls in _BUILT_IN:
        raise InvalidOption(f"register_type() cannot change how {cls.__name__} is stored.")
    try:
        name = values.name(name)
    except ValueError as error:
        raise InvalidOption(f"The name of a type {error}.") from None
    # A module that is reloaded registers a new class with the same path.
    if (known := _by_name.get(name)) and _path(known.kind) != _path(cls):
        raise InvalidOption(f"{_path(cls)} and {_path(known.kind)} both have the name {name!r}.")
    by_class[cls] = _by_name[name] = Registered(cls, name, dump, load)


def _path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def describe(value: object) -> list[Any]:
    known = by_class[type(value)]
    try:
        return [known.name, known.dump(value)]
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"is a {known.kind.__name__} whose dump failed ({cause})") from error


def build(name: str, data: object) -> object:
    if name not in _by_name:
        raise UnknownType(f"The type {name!r} is not registered in this code.")
    return _by_name[name].load(data)
