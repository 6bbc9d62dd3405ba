"""Text with places for a task's arguments, such as "shop:{shop_id}"."""

import re
from collections.abc import Mapping
from string import Formatter
from typing import Any

from djbus.tasks.parameters import Parameters


def check(template: str, parameters: Parameters, *also: str) -> None:
    """Raise a ValueError that completes the sentence "<name> ..." if it could never be filled."""
    try:
        fields = [field for _, field, _, _ in Formatter().parse(template) if field is not None]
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


def fill(template: str, arguments: Mapping[str, Any]) -> str:
    try:
        return template.format_map(arguments)
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"cannot be filled in from these arguments ({cause})") from None
