"""Text with places for a task's arguments, such as "shop:{shop_id}"."""

import re
from collections.abc import Iterator, Mapping
from string import Formatter
from typing import Any

from djbus.tasks.parameters import Parameters


def check(template: str, parameters: Parameters, *also: str) -> None:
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


def fill(template: str, arguments: Mapping[str, Any]) -> str:
    try:
        if "." in template:
            return _NoMethods().vformat(template, (), arguments)
        return template.format_map(arguments)
    except (LookupError, AttributeError, TypeError, ValueError, OverflowError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"cannot be filled in from these arguments ({cause})") from None
