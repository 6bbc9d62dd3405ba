"""Reads a query string as a tool's arguments, by the types of its parameters."""

import inspect
import json
import re
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from django.http import QueryDict

from djbus.conf import values
from djbus.exceptions import InvalidOption
from djbus.insight.base.shapes import Shape
from djbus.insight.search import terms
from djbus.mcp import calls

_TYPE_NAMES = {
    list: "list",
    str: "text",
    dict: "JSON object",
    bool: "true or false",
    float: "number",
    int: "whole number",
}


def read(tool: calls.Tool, in_path: Mapping[str, str], query: QueryDict) -> dict[str, Any]:
    known = calls.parameters(tool)
    given: dict[str, list[str]] = {}
    for key, texts in query.lists():
        given.setdefault(key.strip().lower().replace("-", "_"), []).extend(texts)
    calls.refuse_unknown("This path", given, [name for name in known if name not in in_path])
    given |= {name: [text] for name, text in in_path.items()}
    pairs = [one.strip() for one in given.get("arg", []) if one.strip()]
    if all(map(terms.has_name, pairs)):
        given["arg"] = [", ".join(pairs)]
    found = {}
    for name, parameter in known.items():
        try:
            value = _value(_type_of(parameter), given.get(name, []))
        except ValueError as error:
            raise InvalidOption(f"The argument {name} {error}.") from None
        if value is not None:
            found[name] = value
        elif parameter.default is parameter.empty:
            raise InvalidOption(f"The argument {name} is missing. {_parts(parameter)[1]}".strip())
    return found


def describe(tool: calls.Tool) -> Shape:
    return {
        name: {
            "type": _TYPE_NAMES[_type_of(one)],
            "description": _parts(one)[1],
            **({"required": True} if one.default is one.empty else {"default": one.default}),
        }
        for name, one in calls.parameters(tool).items()
    }


def _parts(parameter: inspect.Parameter) -> tuple[Any, str]:
    """Give a parameter's type and its description."""
    if get_origin(parameter.annotation) is Annotated:
        kind, text = get_args(parameter.annotation)
        return kind, text
    return parameter.annotation, ""


def _type_of(parameter: inspect.Parameter) -> type:
    """Of the types that a parameter takes, choose the one that a query spells best."""
    kind = _parts(parameter)[0]
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]
    taken = {get_origin(one) or one for one in members if one is not NoneType}
    return next((one for one in _TYPE_NAMES if one in taken), str)


def _value(kind: type, texts: list[str]) -> object:
    """An empty value, as from a form's empty field, stands for one that is not given."""
    if kind is bool and texts == [""]:
        return True
    if not (filled := [one for one in texts if one.strip()]):
        return None
    if any("\0" in one for one in filled):
        raise ValueError("cannot hold a NUL character")
    if kind is list:
        return filled
    if len(set(filled)) > 1:
        raise ValueError("is given more than once, and takes one value")
    return _single(kind, filled[0])


def _single(kind: type, text: str) -> object:
    if kind is bool:
        return values.flag(text)
    if kind is float:
        return values.number(text, -1e15, 1e15)
    if kind is int:
        if not re.fullmatch(r"[-+]?[0-9]{1,18}", text.strip()):
            raise values.refusal("a whole number", text)
        return int(text)
    if kind is dict:
        try:
            found = json.loads(text)
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise values.refusal("a JSON object", text)
        return found
    return text
