"""Dataclasses and enums, stored under the path of their class."""

import dataclasses
import sys
from collections.abc import Mapping
from enum import Enum, Flag
from functools import cached_property, reduce
from importlib import import_module
from operator import or_
from typing import Any

from django.db.models import Choices

from djbus.exceptions import UnknownType


def is_importable(kind: type) -> bool:
    return not _is_script(kind.__module__) and _find(kind.__module__, kind.__qualname__) is kind


def _is_script(module: str) -> bool:
    return module.rpartition(".")[2] in ("__main__", "__mp_main__")


def _find(module: str, name: str) -> object:
    """Only namespaces are read, so that no `__getattr__` or property is run."""
    found: object = sys.modules.get(module)
    for part in name.split("."):
        is_namespace = issubclass(type(found), type | type(sys))
        found = vars(found).get(part) if is_namespace else None
    return found


def _path_of(kind: type) -> str:
    if not is_importable(kind):
        raise ValueError(
            f"is a {kind.__name__}, which a worker could not import as "
            f"{kind.__module__}.{kind.__qualname__}; declare it at the top level of a module"
        )
    return f"{kind.__module__}:{kind.__qualname__}"


def _class_at(path: str) -> type:
    module, _, name = path.partition(":")
    if _is_script(module):
        raise UnknownType(f"The class {path} is not in a module that a worker can import.")
    try:
        import_module(module)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise UnknownType(f"The class {path} cannot be imported ({cause}).") from error
    found: Any = _find(module, name)
    if not issubclass(type(found), type):
        raise UnknownType(f"The class {path} does not exist in this code.")
    return found  # type: ignore[no-any-return]


def is_dataclass(kind: type) -> bool:
    """One that extends a built-in type, such as an exception, has more to it than its fields."""
    return dataclasses.is_dataclass(kind) and kind.__new__ is object.__new__


def state_of(value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """A dataclass's fields, and the other attributes that its `__post_init__` may have set."""
    names = [field.name for field in dataclasses.fields(value)]
    others = {
        name: one
        for name, one in getattr(value, "__dict__", {}).items()
        if name not in names and _is_state(type(value), name)
    }
    return {name: getattr(value, name) for name in names if hasattr(value, name)}, others


def _is_state(kind: type, name: str) -> bool:
    declared = getattr(kind, name, None)
    is_code = callable(declared) or isinstance(declared, property | cached_property)
    return not (is_code or name.startswith("__"))


def describe_dataclass(value: object) -> list[Any]:
    fields, others = state_of(value)
    return [_path_of(type(value)), fields, *([others] if others else [])]


def build_dataclass(path: str, fields: Mapping[str, Any], others: Mapping[str, Any] = {}) -> object:
    """Restore it as `copy` would, since `__init__` may change its arguments or need others."""
    if not is_dataclass(kind := _class_at(path)):
        raise UnknownType(f"The class {path} is not a dataclass.")
    state = {name: one for name, one in others.items() if _is_state(kind, name)}
    lacks_computed = False
    for field in dataclasses.fields(kind):
        if field.name in fields:
            state[field.name] = fields[field.name]
        elif field.default is not dataclasses.MISSING:
            state[field.name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            state[field.name] = field.default_factory()
        elif field.init:
            raise UnknownType(f"The class {path} needs {field.name!r}, which was not stored.")
        else:
            lacks_computed = True
    value: Any = object.__new__(kind)
    _restore(value, state)
    # A field with `init=False` that was added since must be computed. No InitVar is stored.
    finish = getattr(kind, "__post_init__", None)
    if lacks_computed and finish and finish.__code__.co_argcount == 1:
        finish(value)
        _restore(value, state)
    return value


def _restore(value: object, state: Mapping[str, Any]) -> None:
    for name, one in state.items():
        # A class that has gained slots has no room for other attributes.
        if hasattr(value, "__dict__") or hasattr(type(value), name):
            object.__setattr__(value, name, one)


def describe_enum(member: Enum) -> list[Any]:
    """A member goes by its name, since the values of `auto()` shift as members are added."""
    path = _path_of(type(member))
    if isinstance(member, Flag):
        unnamed = member.value - sum(one.value for one in member)
        return [path, [*(one.name for one in member), *([unnamed] if unnamed else [])]]
    if isinstance(member, Choices):
        return [path, member.name, member.value]
    # The `value` of such a member may be something else, such as a tuple with a label.
    if isinstance(member, str):
        return [path, member.name, str.__str__(member)]
    return [path, member.name, *([int(member)] if isinstance(member, int) else [])]


def build_enum(path: str, name: str | list[str | int], *value: object) -> object:
    try:
        kind = _class_at(path)
    except UnknownType:
        # Code without the class, such as another project's subscriber, expects the plain value.
        if value:
            return value[0]
        raise
    if not issubclass(kind, Enum):
        raise UnknownType(f"The class {path} is not an enum.")
    members = kind.__members__
    try:
        if issubclass(kind, Flag):
            bits = (one if isinstance(one, int) else members[one].value for one in name)
            return kind(reduce(or_, bits, 0))
        if value and issubclass(kind, Choices):
            # A choice goes by its value, as it does in the model's column.
            return {one.value: one for one in kind}[value[0]]
        return members[str(name)]
    except (KeyError, ValueError):
        raise UnknownType(f"The class {path} has no member {name}.") from None
