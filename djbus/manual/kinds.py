"""For each annotation, how a value of it is read from text and written as text."""

import json
import re
from collections import abc
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from functools import partial, reduce
from operator import or_
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, is_typeddict
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import Model
from django.utils import timezone

from djbus.conf import values
from djbus.conf.language import gettext as _
from djbus.manual import members, scalars, texts
from djbus.manual.scalars import Unreadable
from djbus.tasks.serialization import classes, registered
from djbus.tasks.serialization.secret_arguments import SecretArguments
from djbus.tasks.serialization.secret_values import Scrubber

MOST_ITEMS = 1000
_MOST_NAMED = 20
_DEEPEST = 8
_COLLECTIONS: dict[object, type] = {
    **{kind: kind for kind in (list, tuple, set, frozenset)},
    **dict.fromkeys((abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    abc.Set: set,
}


class Unsupported(Exception):
    """No value of this annotation can be typed."""


@dataclass(frozen=True)
class Kind:
    # It takes text, or a part of some JSON that was typed, whose numbers are `Decimal`.
    read: Callable[[Any], object]
    write: Callable[[Any], str] = str
    hint: str = ""
    # "line", "lines" or "checkbox".
    control: str = "line"
    # The text and the label of each value, if there is a fixed list of them.
    choices: Sequence[tuple[str, str]] = ()
    # For a dataclass, which a form shows field by field.
    record: type | None = None
    takes_none: bool = False
    # Whether empty text is a value, as it is for a string or a list.
    takes_empty: bool = False
    is_number: bool = False


def of(annotation: Any, depth: int = 0) -> Kind:
    annotation = members.bare(annotation)
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    inner = partial(of, depth=depth + 1)
    if depth > _DEEPEST:
        raise Unsupported
    if annotation in (Any, object):
        return Kind(texts.anything, texts.anything_text, _("Text, or JSON such as 17 or [1, 2]."))
    if origin in (Union, UnionType):
        return _either([one for one in parts if one is not NoneType], NoneType in parts, inner)
    if origin is Literal:
        return replace(_choice([one for one in parts if one is not None]), takes_none=None in parts)
    if not isinstance(origin, type):
        raise Unsupported
    if origin is tuple and parts and parts[-1] is not ...:
        return _many(tuple, list(map(inner, parts)), is_fixed=True)
    if origin in _COLLECTIONS:
        return _many(_COLLECTIONS[origin], [inner(parts[0] if parts else Any)])
    if origin in (dict, abc.Mapping, abc.MutableMapping):
        return _mapping(*map(inner, parts if len(parts) == 2 else (str, Any)))
    return _scalars().get(origin) or _of_class(origin, inner)


def _scalars() -> dict[type, Kind]:
    zone = {"zone": timezone.get_current_timezone_name()}
    when = _("Such as 2026-03-09 14:00, in %(zone)s.") % zone
    return {
        str: Kind(_string, takes_empty=True),
        bytes: Kind(lambda given: _string(given).encode(), bytes.decode, takes_empty=True),
        int: _number(scalars.integer, _("A whole number.")),
        float: _number(scalars.real, _("A number.")),
        Decimal: _number(scalars.number, _("A number.")),
        bool: Kind(_as_text(scalars.flag), lambda value: str(value).lower(), control="checkbox"),
        date: Kind(_as_text(scalars.day), hint=_("Such as 2026-03-09.")),
        time: Kind(_as_text(scalars.clock), hint=_("Such as 14:30.")),
        datetime: Kind(_as_text(scalars.moment), scalars.moment_text, when),
        timedelta: Kind(
            _as_text(scalars.duration), scalars.duration_text, _("Such as 90s or 2h 30m.")
        ),
        UUID: Kind(_as_text(scalars.uuid), hint=_("A UUID.")),
    }


def _of_class(kind: type, inner: Callable[[Any], Kind]) -> Kind:
    if known := registered.by_class.get(kind):
        return Kind(partial(_load, known), lambda value: texts.anything_text(known.dump(value)))
    if issubclass(kind, Flag):
        bits = _many(list, [_choice(list(kind))])
        return replace(bits, read=lambda given: reduce(or_, bits.read(given), kind(0)))  # type: ignore[call-overload]
    if issubclass(kind, Enum):
        return _choice(list(kind))
    if issubclass(kind, Model) and not kind._meta.abstract:
        hint = _("The primary key of a row of %(model)s.") % {"model": kind._meta.label}
        return Kind(partial(_row, kind), _key_text, hint, is_number=_has_numbers(kind))
    if issubclass(kind, PurePath):
        return Kind(lambda given: kind(_string(given).strip()), hint=_("A path."))
    if classes.is_dataclass(kind) or is_typeddict(kind):
        return _record(kind, inner)
    raise Unsupported


def _string(given: object) -> str:
    if isinstance(given, bool):
        return str(given).lower()
    if not isinstance(given, str | Decimal):
        raise Unreadable(_("Enter a single value."))
    return str(given)


def _as_text(read: Callable[[str], object]) -> Callable[[object], object]:
    return lambda given: read(_string(given))


def _number(read: Callable[[str | Decimal], object], hint: str) -> Kind:
    def from_either(given: object) -> object:
        return read(given if isinstance(given, Decimal) else _string(given))

    return Kind(from_either, hint=hint, is_number=True)


def _load(known: registered.Registered, given: object) -> object:
    for data in (texts.anything(given), str(given)):
        with suppress(Exception):
            return known.load(data)
    raise Unreadable(_("This cannot be read as %(type)s.") % {"type": known.kind.__name__})


def _either(options: list[Any], takes_none: bool, inner: Callable[[Any], Kind]) -> Kind:
    if options == [bool]:
        labels = [("true", _("Yes")), ("false", _("No"))]
        return replace(inner(bool), control="line", choices=labels, takes_none=True)
    if len(options) == 1:
        return replace(inner(options[0]), takes_none=takes_none)
    kinds = []
    # Any text is a string, and 1 is also a yes, so those two are tried last.
    for option in sorted(options, key=lambda one: (one is str, one is bool, one is not int)):
        with suppress(Unsupported):
            kinds.append(inner(option))
    if not kinds:
        raise Unsupported

    def read(given: object) -> object:
        if str in options and type(given) is str:
            return given
        faults = []
        for kind in kinds:
            try:
                return kind.read(given)
            except Unreadable as error:
                faults.append(str(error))
        raise Unreadable(" ".join(dict.fromkeys(faults)))

    def write(value: object) -> str:
        return of(type(value)).write(value)

    return Kind(read, write, takes_none=takes_none, takes_empty=str in options)


def _choice(allowed: Sequence[object]) -> Kind:
    def write(value: object) -> str:
        if not isinstance(value, Enum):
            return str(value)
        is_by_value = isinstance(value.value, str) or hasattr(value, "label")
        return str(value.value if is_by_value else value.name)

    def label(value: object) -> str:
        return str(getattr(value, "label", value.name) if isinstance(value, Enum) else value)

    def loosely(value: object) -> str:
        return re.sub(r"(?<=\w)[ _-]+", "_", scalars.tidy(str(value)).casefold())

    def read(given: object) -> object:
        text = _string(given)
        alike = [one for one in allowed if write(one) == text] or [
            one
            for one in allowed
            if loosely(text)
            in map(loosely, (label(one), getattr(one, "name", one), getattr(one, "value", one)))
        ]
        if len(alike) != 1:
            named = ", ".join(map(write, allowed[:_MOST_NAMED])) + ", …" * bool(
                allowed[_MOST_NAMED:]
            )
            raise Unreadable(_("Choose from: %(choices)s.") % {"choices": named})
        return alike[0]

    return Kind(read, write, choices=[(write(one), label(one)) for one in allowed])


def _has_numbers(model: type[Model]) -> bool:
    with suppress(ValidationError):
        return [field.to_python("1") for field in model._meta.pk_fields] == [1]
    return False


def _key_text(instance: Model) -> str:
    return ", ".join(map(str, instance.pk)) if isinstance(instance.pk, tuple) else str(instance.pk)


def _row(model: type[Model], given: object) -> Model:
    fields, parts = model._meta.pk_fields, [given]
    if len(fields) > 1:
        parts = given if isinstance(given, list) else list(values.split(_string(given)))
    typed: list[object] = [_string(part).strip() for part in parts]
    if _has_numbers(model):
        typed = [scalars.integer(str(typed[0]).removeprefix("#"))]
    with suppress(ValidationError, ValueError):
        key = {one.attname: one.to_python(text) for one, text in zip(fields, typed, strict=True)}
        if found := model._base_manager.filter(**key).first():
            return found
    raise Unreadable(_("No row of %(model)s has that key.") % {"model": model._meta.label})


def read_part(kind: Kind, given: object, place: object) -> object:
    if given is None and kind.takes_none:
        return None
    try:
        return kind.read(given)
    except Unreadable as error:
        raise Unreadable(f"{place}: {error}") from None


def _many(build: type, kinds: list[Kind], *, is_fixed: bool = False) -> Kind:
    def paired(items: Sequence[object]) -> list[tuple[Kind, object]]:
        if is_fixed and len(items) != len(kinds):
            raise Unreadable(_("The number of items must be %(n)s.") % {"n": len(kinds)})
        return list(zip(kinds if is_fixed else kinds * len(items), items, strict=True))

    def read(given: object) -> object:
        is_number = all(one.is_number for one in kinds)
        items = given if isinstance(given, list) else texts.items_in(_string(given), is_number)
        if len(items) > MOST_ITEMS:
            raise Unreadable(_("A list can have at most %(n)s items.") % {"n": MOST_ITEMS})
        found = [
            read_part(kind, item, _("Item %(n)s") % {"n": place})
            for place, (kind, item) in enumerate(paired(items), 1)
        ]
        try:
            return build(found)
        except TypeError:
            raise Unreadable(_("Enter a single value.")) from None

    def write(value: Any) -> str:
        items = sorted(value, key=str) if isinstance(value, abc.Set) else list(value)
        if all(one.control != "lines" and item is not None for one, item in paired(items)):
            lines = [kind.write(item) for kind, item in paired(items)]
            if texts.items_in("\n".join(lines), is_number=False) == lines:
                return "\n".join(lines)
        return json.dumps([_part(*pair) for pair in paired(items)], ensure_ascii=False)

    hint = _("One on each line, or with commas between.")
    if any(one.control == "lines" for one in kinds):
        hint = _("A JSON list.")
    elif not is_fixed and (choices := kinds[0].choices):
        named = ", ".join(text for text, _label in choices[:_MOST_NAMED])
        hint += " " + _("Choose from: %(choices)s.") % {"choices": named}
    elif not is_fixed:
        hint = f"{hint} {kinds[0].hint}".strip()
    return Kind(read, write, hint, "lines", takes_empty=not is_fixed)


def _part(kind: Kind, value: object) -> object:
    """A value as it stands inside JSON."""
    if value is None or kind.read is texts.anything or type(value) in (bool, int, float, str):
        return value
    if kind.control != "lines":
        return kind.write(value)
    text = kind.write(value)
    return json.loads(text) if text.startswith(("[", "{")) else text


def _mapping(keys: Kind, items: Kind) -> Kind:
    def read(given: object) -> object:
        pairs = texts.object_in(given).items()
        return {read_part(keys, key, key): read_part(items, one, key) for key, one in pairs}

    def write(value: Any) -> str:
        written = {keys.write(key): _part(items, one) for key, one in value.items()}
        return json.dumps(written, ensure_ascii=False)

    return Kind(read, write, _("A JSON object."), "lines", takes_empty=True)


def _record(kind: type, inner: Callable[[Any], Kind]) -> Kind:
    known, kinds = members.of_class(kind), {}
    for member in known:
        try:
            kinds[member.name] = inner(member.annotation)
        except Unsupported:
            if member.is_required:
                raise

    def read(given: object) -> object:
        typed = texts.object_in(given)
        required = {one.name for one in known if one.is_required}
        if not required <= typed.keys() <= kinds.keys():
            raise Unreadable(hint)
        return build(kind, {name: read_part(kinds[name], one, name) for name, one in typed.items()})

    def write(value: Any) -> str:
        state = value if isinstance(value, dict) else classes.state_of(value)[0]
        written = {name: _part(kinds[name], one) for name, one in state.items() if name in kinds}
        return json.dumps(written, ensure_ascii=False)

    hint = _("A JSON object with these names: %(names)s.") % {"names": ", ".join(kinds)}
    return Kind(read, write, hint, "lines", record=None if is_typeddict(kind) else kind)


def build(kind: type, given: dict[str, object]) -> object:
    try:
        return kind(**given)
    except Exception as error:  # noqa: BLE001
        scrub = Scrubber(SecretArguments(), ((), given))
        raise Unreadable(scrub(f"{kind.__name__}: {error}")) from None
