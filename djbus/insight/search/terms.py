"""What a job's arguments must hold, from typed text, from values in code, or from an object."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import router
from django.db.models import Model

from djbus import conf
from djbus.conf.language import gettext as _
from djbus.insight.jobs import payloads
from djbus.insight.search import calls
from djbus.insight.search.calls import Leaf, Path
from djbus.insight.search.values import Value
from djbus.tasks.serialization import codec, redaction, rows
from djbus.tasks.serialization.tags import REDACTED

MOST_TERMS = 20
_NAME = r"""[^\W\d][\w.\-]*(?:\[["']?[\w\-]+["']?\][\w.\-]*)*"""
_PAIR = re.compile(rf"({_NAME})\s*==?\s*(.*)", re.DOTALL)
_WITH_COLON = re.compile(rf"({_NAME})\s*:\s*(\S.*)", re.DOTALL)
_WITH_NUMBER = re.compile(r"([^\W\d]\w*(?: id)?)(?:\s*#|\s)\s*(\d+)", re.IGNORECASE)
# A quoted value is matched first, so that nothing inside it starts another pair.
_BREAK = re.compile(rf"""=\s*(?:"(?:[^"\\]|\\.)*"|'[^']*')|([\s,]+)(?={_NAME}\s*=)""")
_SEPARATORS = re.compile(r"[\W_]+")


class Term(NamedTuple):
    """A value under a name. With no names, it may be anywhere."""

    names: tuple[str, ...]
    value: Value
    # If it is an object: the labels of its models, its primary key, and its databases.
    labels: frozenset[str] = frozenset()
    key: tuple[str, ...] = ()
    databases: frozenset[str] = frozenset()
    # Whether the object counts under any name, where it was passed as itself.
    is_anywhere: bool = False
    # "shop:7" or "order 17" may be a name and its value, or all one value.
    whole: Value | None = None

    def matches(self, leaf: Leaf) -> bool:
        if self.whole and self.whole.is_same(leaf.value):
            return True
        if leaf.row is None:
            return len(self.key) < 2 and self._is_same(leaf.value) and self._is_named(leaf.path)
        label, key, database = leaf.row
        if self.labels:
            is_it = label in self.labels and database in self.databases
            is_it = is_it and tuple(map(str, key.values())) == self.key
            return is_it and (self.is_anywhere or self._is_named(leaf.path))
        if self.value.is_same(leaf.value) and self._is_named(leaf.path):
            return True
        owner = (*leaf.path[:-1], (*leaf.path[-1], label.rpartition(".")[2]))
        return any(
            self.value.is_same(part)
            and any(map(self._is_named, [(*owner, (field, "pk", "id")), owner]))
            for field, part in key.items()
        )

    def _is_same(self, stored: Any) -> bool:
        """Two objects can have keys that differ only in letter case."""
        if self.key and isinstance(stored, str) and len(self.value.spellings) == 1:
            return stored == self.key[0]
        return self.value.is_same(stored)

    def _is_named(self, path: Path) -> bool:
        return not self.names or any(_ends(name, path) for name in self.names)


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return _SEPARATORS.sub("", name.casefold())


def _ends(name: str, path: Path) -> bool:
    """Whether the last steps of the path spell the name, as `order` and `id` spell "orderid"."""
    for step in map(_plain, path[-1] if path else ()):
        if step == name or (name.endswith(step) and _ends(name.removesuffix(step), path[:-1])):
            return True
    return False


def _check_shown(name: str, text: str = "") -> None:
    if REDACTED in text or any(map(redaction.is_secret, re.split(r"[.\[]", name))):
        raise ValueError(_("That argument's values are hidden, so it cannot be searched for."))


def has_name(text: str) -> bool:
    return bool(_PAIR.fullmatch(text))


def read(text: str) -> list[Term]:
    """Read `order_id=17`, several of those, `order 17`, or a value alone. Raises ValueError."""
    if not has_name(text):
        _check_shown("", text)
        whole, pair = Value(_unquoted(text)), _WITH_COLON.fullmatch(text)
        if pair and not redaction.is_secret(pair[1]):
            return [Term((_plain(pair[1]),), Value(_unquoted(pair[2])), whole=whole)]
        if (spoken := _WITH_NUMBER.fullmatch(text)) and not redaction.is_secret(spoken[1]):
            names = tuple(_plain(spoken[1] + ending) for ending in ("", "id", "pk", "number"))
            return [Term(names, Value(spoken[2]), whole=whole)]
        return [Term((), whole)]
    found = []
    for pair in filter(None, map(_PAIR.fullmatch, _pairs(text))):
        name, value = pair.groups()
        _check_shown(name, value)
        if not value:
            raise ValueError(_("An argument is given by its name and value, such as order_id=17."))
        found.append(Term((_plain(name),), Value(_unquoted(value))))
    return _few(found)


def _few(found: list[Term]) -> list[Term]:
    if len(found) > MOST_TERMS:
        raise ValueError(_("A search takes up to %(n)s values.") % {"n": MOST_TERMS})
    return found


def _pairs(text: str) -> Iterator[str]:
    start = 0
    for found in _BREAK.finditer(text):
        before = text[start : found.start()]
        if found[1] and before.count("(") <= before.count(")"):
            yield before
            start = found.end()
    yield text[start:]


def _unquoted(text: str) -> str:
    if len(text) < 2 or text[0] != text[-1] or text[0] not in "\"'":
        return text
    with suppress(ValueError):
        return codec.UNSTORABLE.sub("\ufffd", json.loads(text))
    return text[1:-1]


def of_values(wanted: Mapping[str, object]) -> list[Term]:
    """A term for each value, and for each one inside a container. Raises ValueError."""
    found = []
    for name, value in wanted.items():
        try:
            stored = json.loads(codec.encode(value, True, conf.current().max_payload, enums=True))
        except codec.Refusal as refusal:
            raise ValueError(f"The value of {name!r}{refusal.explain()}.") from None
        _check_shown(name, json.dumps(stored))
        for leaf in calls.leaves(stored, ((name,),)):
            whole = ".".join(step[0] for step in leaf.path)
            _check_shown(whole)
            if leaf.row:
                label, key, database = leaf.row
                term = _of_row(apps.get_model(label), list(key.values()), database)
                found.append(term._replace(names=(_plain(whole),), is_anywhere=False))
            else:
                found.append(Term((_plain(whole),), Value(_text_of(leaf.value))))
    return _few(found)


def _text_of(stored: Any) -> str:
    match stored:
        case str():
            return stored
        case {"__djbus__": ["enum", [_, _, plain]]}:
            return str(plain)
        case {"__djbus__": [_, str(text)]} | {"__djbus__": ["datetime" | "time", [str(text), *_]]}:
            return text
    return payloads.literal(stored)


def reference(instance: Model) -> str:
    """How a filter names an object, such as "shop.Order:17". Raises ValueError if it is unsaved."""
    label, key, database = rows.describe(instance)
    where = "" if database in _usual_databases(instance.__class__) else f"@{database}"
    return f"{label}{where}:{','.join(map(str, key.values()))}"


def about(text: str) -> Term:
    """Read what `reference` gives. Raises ValueError."""
    place, _colon, typed = map(str.strip, text.partition(":"))
    label, _at, database = place.partition("@")
    try:
        model = apps.get_model(label)
        fields = model._meta.pk_fields
        parts = zip(fields, typed.split(",", len(fields) - 1), strict=True)
        key = [field.to_python(part) for field, part in parts]
    except (LookupError, ValueError, ValidationError):
        key = []
    if not (key and typed):
        raise ValueError(_("An object is given by its model and key, such as shop.Order:17."))
    return _of_row(model, key, database)


def _usual_databases(model: type[Model]) -> set[str]:
    return {router.db_for_write(model), router.db_for_read(model)}


def _of_row(model: type[Model], key: list[Any], database: str) -> Term:
    """A proxy or a parent of the model stands for the same row."""
    tables = {model._meta.concrete_model, *model._meta.get_parent_list()}
    family = [one._meta for one in apps.get_models() if one._meta.concrete_model in tables]
    endings = ("", "id", "pk", *(field.name for field in model._meta.pk_fields))
    names = {_plain(f"{one.object_name}{ending}") for one in family for ending in endings}
    usual = _usual_databases(model)
    return Term(
        tuple(sorted(names)),
        Value(str(key[0])),
        frozenset(one.label for one in family),
        tuple(map(str, key)),
        frozenset(usual if not database or database in usual else [database]),
        is_anywhere=True,
    )
