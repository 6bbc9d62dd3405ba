"""A task's signature as JSON, so that a process without its code can tell whether a call fits."""

from collections.abc import Iterable, Sequence
from inspect import Parameter, Signature
from typing import Any

from djbus.tasks.parameters import Parameters


def outline(parameters: Parameters) -> list[list[Any]] | None:
    """The name and kind of each parameter, and whether it is optional. None if any call fits."""
    if not (parameters.signature_error(0, "?") or parameters.signature_error(255)):
        return None
    called = parameters.called_with()
    return [[one.name, one.kind.name, one.default is not one.empty] for one in called]


def misfit(outlined: Sequence[Sequence[Any]], positional: int, names: Iterable[str]) -> str | None:
    parameters = [
        Parameter(name, getattr(Parameter, kind), default=None if optional else Parameter.empty)
        for name, kind, optional in outlined
    ]
    try:
        Signature(parameters).bind(*[None] * positional, **dict.fromkeys(names))
    except TypeError as error:
        return str(error)
    return None
