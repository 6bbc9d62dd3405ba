"""The errors that `retry_on` and `discard_on` name, each as a class or its dotted path.

A declared path is imported only when it is needed, so it may name a model that is not yet loaded.
"""

import builtins
from contextlib import suppress
from pkgutil import resolve_name
from typing import TypeAlias

from djbus.conf import values

ErrorClass: TypeAlias = type[BaseException] | str
OPTIONS = ("retry_on", "discard_on")


def read(value: object) -> tuple[ErrorClass, ...]:
    items = (values.split(value) or value) if isinstance(value, str) else value
    given = tuple(items) if isinstance(items, list | tuple | set | frozenset) else (items,)
    if not all(_is_class(one) or _is_path(one) for one in given):
        raise values.refusal("an exception class, its dotted path, or a tuple of them", value)
    return given


def read_and_load(value: object) -> tuple[type[BaseException], ...]:
    return tuple(map(load, read(value)))


def load(one: ErrorClass) -> type[BaseException]:
    if not isinstance(one, str):
        return one
    try:
        found: type[BaseException] = vars(builtins).get(one) or resolve_name(one)
    except Exception as error:
        raise ValueError(f"names {one}, which cannot be imported: {error}") from error
    if not _is_class(found):
        raise ValueError(f"names {one}, which is not an exception class")
    return found


def covers(classes: tuple[ErrorClass, ...], error: BaseException) -> bool:
    """A wrong path covers nothing. The system checks report it."""
    for one in classes:
        with suppress(ValueError):
            if isinstance(error, load(one)):
                return True
    return False


def _is_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


def _is_path(value: object) -> bool:
    if not isinstance(value, str):
        return False
    is_dotted = "." in value and all(map(str.isidentifier, value.split(".")))
    return is_dotted or _is_class(vars(builtins).get(value))
