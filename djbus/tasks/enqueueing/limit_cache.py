"""A quick way to the limits of jobs whose keys are templates and whose sizes are fixed.

Their limits depend only on the labels and on the fields that the templates name. `limit_keys`
works them out once for each set of such values, and later jobs share the result and its JSON.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from json.encoder import encode_basestring_ascii as quoted
from operator import itemgetter
from string import Formatter
from typing import Any
from uuid import UUID

from djbus.limits import names
from djbus.store.rows import Extras
from djbus.tasks.definition import OwnTask
from djbus.tasks.serialization.tags import REDACTED

Arguments = Sequence[Any]
Keywords = Mapping[str, Any]
# It finds one field among all the values of a call, positional ones first.
Reader = Callable[[Arguments], object]

# Values of these exact types are written alike whenever they are equal, unlike 1, 1.0 and True.
_PLAIN = frozenset((str, int, UUID))
# These bound the memory of all caches together.
_MOST_KEPT, _LONGEST_KEPT = 4096, 200
_kept: dict[tuple[object, ...], Extras] = {}
_FIELD = re.compile(r"\{([^.\[\]{}!:]+)([^{}!:]*)\}")


class LimitCache:
    def __init__(
        self, task: OwnTask, work_out: Callable[[Arguments, Keywords, str | None], Extras]
    ) -> None:
        self._task, self._work_out = task, work_out
        self._templates = [one.key for one in task.limits.values() if isinstance(one.key, str)]
        self._readers_for = lru_cache(maxsize=16)(self._readers)
        # For a task whose only limit is a fair key: makes the extras of a key from its fields.
        self._from_fields: Callable[..., Extras] | None = None

    @staticmethod
    def suits(task: OwnTask) -> bool:
        """No two jobs share a unique key, and a function may give another answer each time."""
        parts = [part for limit in task.limits.values() for part in vars(limit).values()]
        keys = [one.key for one in task.limits.values() if isinstance(one.key, str)]
        has_layout = any({"{", "}"} & set(_FIELD.sub("", key)) for key in keys)
        return not (task.unique or has_layout or any(map(callable, parts)))

    def extras(self, args: Arguments, kwargs: Keywords, labels: str | None) -> Extras:
        if (readers := self._readers_for(len(args), *kwargs)) is None:
            return self._work_out(args, kwargs, labels)
        given, values = (*args, *kwargs.values()) if kwargs else args, []
        for read in readers:
            if type(value := read(given)) not in _PLAIN:
                return self._work_out(args, kwargs, labels)
            values.append(value)
        if extras := _kept.get(key := (self, labels, *values)):
            return extras
        if self._from_fields:
            extras = self._from_fields(*values)
        else:
            extras = self._work_out(args, kwargs, labels).with_json()
            self._from_fields = self._for_other_fair_keys(extras, len(values))
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        for value in values:
            if type(value) is str and len(value) > _LONGEST_KEPT:
                return extras
        _kept[key] = extras
        return extras

    def _readers(self, positional: int, *keywords: str) -> list[Reader] | None:
        """How to find each field in calls of this shape, or None if one is not passed as it is."""
        given = [itemgetter(index) for index in range(positional + len(keywords))]
        kwargs = dict(zip(keywords, given[positional:], strict=True))
        places = self._task.parameters.by_name(given[:positional], kwargs)
        readers: list[Reader] = []
        for name, steps in _FIELD.findall("".join(self._templates)):
            if name == "labels" and name not in places:
                continue
            if not any(places.get(name) is one for one in given):
                return None
            readers.append(partial(_inside, places[name], f"0{steps}") if steps else places[name])
        return readers

    def _for_other_fair_keys(self, first: Extras, fields: int) -> Callable[..., Extras] | None:
        """A job for each of many tenants repeats no key, but all else in its extras is the same."""
        if list(self._task.limits) != ["fair"] or not (first.limits and first.json):
            return None
        layout, count = _FIELD.subn("{}", "".join(self._templates))
        # The names in a template decide whether it is secret, so the first key tells for all.
        if count != fields or not count or REDACTED in first.limits["fair"]:
            return None
        limits, place = first.limits, Extras._fields.index("limits")
        ahead, behind = first[:place], first[place + 1 : -1]
        head, _, tail = first.json.partition(quoted(limits["fair"]))

        def from_fields(*values: object) -> Extras:
            name = names.of("fair", layout.format(*values))
            text = f"{head}{quoted(name)}{tail}"
            return Extras._make((*ahead, {**limits, "fair": name}, *behind, text))

        return from_fields


def _inside(read: Reader, field: str, given: Arguments) -> object:
    try:
        return Formatter().get_field(field, [read(given)], {})[0]
    except (LookupError, AttributeError, TypeError, ValueError):
        # That is no plain value, so `limit_keys` meets the same error and words the refusal.
        return None
