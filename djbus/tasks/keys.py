"""A job's limits: each key and size, worked out from its arguments as it is enqueued."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

from djbus.conf import values
from djbus.exceptions import PayloadError
from djbus.limits import names
from djbus.limits.kinds import KINDS, LARGEST_SIZE, Concurrency, Limit, RateLimit, Size
from djbus.store.declarations import Declared
from djbus.tasks import codec, overrides, registry, templates
from djbus.tasks.definition import AnyTask
from djbus.tasks.parameters import parameters_of

_SCALARS = (str, int, float, Decimal, UUID, date)


def has_limits(task: AnyTask) -> bool:
    return any(getattr(task, option, None) for option in KINDS)


def declared_sizes() -> Iterator[Declared]:
    """For the database, where they also apply to jobs that older code enqueued."""
    for task in registry.declared():
        if sizes := _fixed_sizes(task):
            for path in (task.module_path, *task.aliases):
                yield Declared("limits", path, sizes)


def _fixed_sizes(task: object) -> dict[str, object]:
    sizes: dict[str, object] = {}
    slots: Concurrency | None = getattr(task, "concurrency", None)
    rate: RateLimit | None = getattr(task, "rate_limit", None)
    if slots and not callable(slots.limit):
        sizes["size"] = slots.limit
    if rate and not callable(rate.limit):
        sizes.update(count=rate.limit, per=rate.per)
    return sizes


class Call:
    """The arguments of one job, in the forms that templates and functions want."""

    def __init__(
        self, task: AnyTask, args: Sequence[Any], kwargs: Mapping[str, Any], labels: str | None
    ) -> None:
        self._task, self._kwargs = task, kwargs
        self._bound = parameters_of(task).bind(args, kwargs)
        self._named = {"labels": json.loads(labels) if labels else {}, **kwargs}
        self._named.update(self._bound.arguments)

    def extras(self, declared: AnyTask) -> dict[str, object]:
        """For `Draft.extras`. The routines in `limits/` read "limits"."""
        task: Any = self._task
        limits: dict[str, object] = {}
        extras: dict[str, object] = {"limits": limits}
        follows: list[str] = []
        if unique := task.unique:
            limits["unique"], extras["on_conflict"] = (
                self._key("unique", unique),
                unique.on_conflict,
            )
            limits.update({"until_started": True} if unique.until == "started" else {})
        if ordered := task.ordered:
            limits["order"] = self._key("order", ordered)
            limits.update({"skip": True} if ordered.on_dead == "skip" else {})
        if slots := task.concurrency:
            limits["concurrency"], limits["size"] = (
                self._key("concurrency", slots),
                self._size(slots),
            )
            limits.update({"discard": True} if slots.when_full == "discard" else {})
            follows += ["size"] if slots == getattr(declared, "concurrency", None) else []
        if rate := task.rate_limit:
            limits.update(rate=self._key("rate", rate), count=self._size(rate), per=rate.per)
            follows += ["count", "per"] if rate == getattr(declared, "rate_limit", None) else []
        if slots and rate:
            limits["line"] = names.of_line(str(limits["concurrency"]), str(limits["rate"]))
        if follows:
            limits["follows"] = follows
        return extras

    def _key(self, kind: str, limit: Limit) -> str:
        try:
            if limit.key is None:
                text = self._task.module_path + (self._fingerprint() if kind == "unique" else "")
            elif isinstance(limit.key, str):
                text = templates.fill(limit.key, self._named)
            else:
                text = _text(self._ask(limit.key))
        except ValueError as error:
            raise self._refusal("key", limit, error) from error.__cause__
        return names.of(kind, text)

    def _size(self, limit: Concurrency | RateLimit) -> int:
        size: Size = limit.limit
        try:
            return values.whole(self._ask(size), 1, LARGEST_SIZE) if callable(size) else size
        except ValueError as error:
            raise self._refusal("limit", limit, error) from error.__cause__

    def _ask(self, function: Callable[..., object]) -> object:
        try:
            function = overrides.loaded(function)
            wanted, takes_rest = _names_taken_by(function)
            if wanted is not None and all(name in self._named for name in wanted):
                own = {**self._bound.arguments, **self._kwargs} if takes_rest else {}
                return function(**{**own, **{name: self._named[name] for name in wanted}})
            return function(*self._bound.args, **self._bound.kwargs)
        except Exception as error:
            raise ValueError(f"cannot be computed ({type(error).__name__}: {error})") from error

    def _fingerprint(self) -> str:
        """The same however the arguments were passed, and in whatever order a dict was built."""
        parameters = self._bound.signature.parameters
        given = {
            name: value
            for name, value in self._bound.arguments.items()
            if not (type(value) is type(default := parameters[name].default) and value == default)
        }
        text = codec.encode(given, True, 2**30, depth=-3)
        return f":{names.digest(json.dumps(json.loads(text), sort_keys=True))}"

    def _refusal(self, part: str, limit: Limit, error: ValueError) -> PayloadError:
        which = f"the {part} of its {type(limit).__name__}"
        return PayloadError(f"Cannot enqueue {self._task.module_path}: {which} {error}.")


@lru_cache(maxsize=1024)
def _names_taken_by(function: Callable[..., object]) -> tuple[tuple[str, ...] | None, bool]:
    """Its parameters, if all can be passed by name; and whether it takes any other."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None, False
    if any(one.kind in (one.VAR_POSITIONAL, one.POSITIONAL_ONLY) for one in parameters):
        return None, False
    named = [one for one in parameters if one.kind is not one.VAR_KEYWORD]
    return tuple(one.name for one in named), len(named) < len(parameters)


def _text(key: object) -> str:
    parts = key if isinstance(key, tuple | list) else [key]
    if parts and all(isinstance(part, _SCALARS) for part in parts):
        return ":".join(map(str, parts))
    raise values.refusal("text, a number or a tuple of them", key)
