"""The parameters of a task, less `context`, and templates over them such as "shop:{shop_id}"."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from string import Formatter
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # Annotations are evaluated late there, and may name what only a type checker imports.
    _SIGNATURE_OPTIONS = {"annotation_format": Format.STRING}
else:
    _SIGNATURE_OPTIONS: dict[str, Any] = {}

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Parameters:
    def __init__(self, func: Callable[..., Any], takes_context: bool) -> None:
        # A decorator may supply arguments, so its own signature counts unless it has *args.
        outer = inspect.signature(func, follow_wrapped=False, **_SIGNATURE_OPTIONS)
        forwards_arguments = any(
            one.kind is one.VAR_POSITIONAL for one in outer.parameters.values()
        )
        signature = inspect.signature(func, **_SIGNATURE_OPTIONS) if forwards_arguments else outer
        self._all = list(signature.parameters.values())[1 if takes_context else 0 :]
        self._signature = signature.replace(parameters=self._all)
        self.names = [one.name for one in self._all if one.kind is not one.VAR_KEYWORD]
        self.takes_any_name = len(self.names) < len(self._all)
        # Only the shape of a call decides whether it fits, and a task sees few shapes.
        self.signature_error = lru_cache(maxsize=256)(self._signature_error)

    def _signature_error(self, positional: int, *keywords: str) -> str | None:
        try:
            self._signature.bind(*[None] * positional, **dict.fromkeys(keywords))
        except TypeError as error:
            return str(error)
        return None

    def by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Each argument under its parameter's name, however it was passed, with the defaults."""
        return {**kwargs, **self.bind(args, kwargs).arguments}

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound

    def name_at(self, index: int) -> str:
        if index < len(self._all) and self._all[index].kind in _POSITIONAL:
            return repr(self._all[index].name)
        return f"number {index + 1}"


parameters_of = lru_cache(maxsize=4096)(Parameters)


def check_template(template: str, parameters: Parameters, *also: str) -> None:
    """Raise a ValueError that completes the sentence "<name> ..." if it could never be filled."""
    try:
        fields = list(_fields(template))
    except ValueError as error:
        raise ValueError(f"is not a valid template ({error}); write a brace as two") from None
    names = list(dict.fromkeys([*parameters.names, *also]))
    for field in fields:
        name = re.split(r"[.\[]", field)[0]
        if "._" in field:
            raise ValueError(f"reads a private attribute in {{{field}}}")
        if name not in names and not (parameters.takes_any_name and name.isidentifier()):
            usable = ", ".join(names) or "none"
            raise ValueError(f"names {{{name}}}, which is not a parameter; it can use: {usable}")
        if name in also and name not in parameters.names and not field.startswith(f"{name}["):
            raise ValueError(f"names {{{field}}}; pick one by writing {{{name}[name]}}")


def _fields(template: str) -> Iterator[str]:
    for _, field, layout, conversion in Formatter().parse(template):
        if field is not None:
            Formatter().convert_field("", conversion)
            yield field
            yield from _fields(layout or "")


class _NoMethods(Formatter):
    """A method would be written with its address in memory, which differs for every job."""

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        if callable(value):
            raise TypeError("a template cannot call a method")
        return super().convert_field(value, conversion)


def fill_template(template: str, arguments: Mapping[str, Any]) -> str:
    try:
        if "." in template:
            return _NoMethods().vformat(template, (), arguments)
        return template.format_map(arguments)
    except (LookupError, AttributeError, TypeError, ValueError, OverflowError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"cannot be filled in from these arguments ({cause})") from None
