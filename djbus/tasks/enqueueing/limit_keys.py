"""A job's limits: each key and size, worked out from its arguments as it is enqueued."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID

from djbus.conf import values
from djbus.exceptions import PayloadError
from djbus.limits import names
from djbus.limits.kinds import (
    LARGEST_SIZE,
    Chunk,
    Concurrency,
    Fair,
    Limit,
    RateLimit,
    Size,
    read_weight,
)
from djbus.store.fleet.declarations import Declared
from djbus.store.rows import Extras
from djbus.tasks import registry
from djbus.tasks.definition import OwnTask
from djbus.tasks.parameters import signature_of
from djbus.tasks.serialization import codec, overrides, secret_keys
from djbus.tasks.serialization.tags import TAG

_SCALARS = (str, int, float, Decimal, UUID, date)
# The options by which a worker runs a call and judges its outcome.
_for_running = attrgetter(
    "backend", "atomic", "timeout", "max_attempts", "backoff", "retry_on", "discard_on", "keep"
)


def declared_sizes() -> Iterator[Declared]:
    """The sizes to store in the database, where they also apply to jobs of older code."""
    for task in registry.imported():
        sizes: dict[str, object] = {}
        if (slots := task.concurrency) and not callable(slots.limit):
            sizes["size"] = slots.limit
        if (rate := task.rate_limit) and not callable(rate.limit):
            sizes.update(count=rate.limit, per=rate.per)
        if (fair := task.fair) and not callable(fair.weight):
            sizes["weight"] = fair.weight
        if sizes:
            yield from (Declared("limits", one, sizes) for one in (task.module_path, *task.aliases))


class Call:
    """The arguments of one job, in the forms that templates and functions want."""

    def __init__(
        self, task: OwnTask, args: Sequence[Any], kwargs: Mapping[str, Any], labels: str | None
    ) -> None:
        self._task, self._kwargs = task, kwargs
        self._secret = secret_keys.secret_of(task)
        self._bound = task.parameters.bind(args, kwargs)
        self._labels: dict[str, str] = json.loads(labels) if labels else {}
        self._named = {"labels": self._labels, **kwargs}
        self._named.update(self._bound.arguments)

    def extras(self, declared: OwnTask) -> Extras:
        """The job's keys and sizes, under the names that the routines in `limits/` read."""
        task = self._task
        limits: dict[str, object] = {}
        follows: list[str] = []
        if unique := task.unique:
            limits["unique"] = self._key("unique", unique)
            limits.update({"until_started": True} if unique.until == "started" else {})
        if ordered := task.ordered:
            limits["order"] = self._key("order", ordered)
            limits.update({"skip": True} if ordered.on_dead == "skip" else {})
        if slots := task.concurrency:
            limits.update(concurrency=self._key("concurrency", slots), size=self._size(slots))
            limits.update({"discard": True} if slots.when_full == "discard" else {})
            follows += ["size"] if slots == declared.concurrency else []
        if rate := task.rate_limit:
            limits.update(rate=self._key("rate", rate), count=self._size(rate), per=rate.per)
            follows += ["count", "per"] if rate == declared.rate_limit else []
        if slots and rate:
            limits["line"] = names.of_line(str(limits["concurrency"]), str(limits["rate"]))
        if fair := task.fair:
            limits.update(fair=self._key("fair", fair), weight=self._weight(fair))
            follows += ["weight"] if fair == declared.fair else []
        if chunk := task.chunk:
            name = self._chunk_name(chunk, declared, limits)
            limits.update(chunk=name, chunk_size=chunk.size, chunk_wait=chunk.wait)
        if task.on_interrupt == "dead":
            limits["once"] = "prefetched" if task.is_always_prefetched else True
        if follows:
            limits["follows"] = follows
        return Extras(limits=limits, on_conflict=unique.on_conflict if unique else None)

    def _chunk_name(self, chunk: Chunk, declared: OwnTask, limits: Mapping[str, object]) -> str:
        """Items may share a chunk exactly if this is equal, so it covers all that a call has once.

        Labels count because middleware runs a job by them, as one tenant or another.
        """
        task, running = self._task, _for_running(self._task)
        labels = [pair for pair in self._labels.items() if pair[0] not in chunk.ignore_labels]
        return _chunk_digest(
            task.module_path,
            task.queue_name.strip(),
            int(task.priority),
            None if chunk.key is None else self._key("chunk", chunk),
            tuple(sorted(labels)),
            None if running == _for_running(declared) else running,
            *map(limits.get, ("fair", "concurrency", "rate")),
        )

    def _key(self, kind: str, limit: Limit) -> str:
        try:
            if limit.key is None:
                text = self._task.module_path + (self._fingerprint() if kind == "unique" else "")
            elif isinstance(limit.key, str):
                text = secret_keys.fill(limit.key, self._named, self._secret)
            else:
                text = _text(self._call(limit.key))
                text = secret_keys.digest(text) if self._is_given_secret(limit.key) else text
        except ValueError as error:
            raise self._refusal("key", limit, error) from error.__cause__
        return names.of(kind, text)

    def _is_given_secret(self, function: Callable[..., object]) -> bool:
        """Names alone decide, since the same text must make the same key in every call."""
        by_name = self._by_name_for(overrides.loaded(function))
        return any(map(self._secret.has_name, self._named if by_name is None else by_name))

    def _size(self, limit: Concurrency | RateLimit) -> int:
        size: Size = limit.limit
        try:
            return values.whole(self._call(size), 1, LARGEST_SIZE) if callable(size) else size
        except ValueError as error:
            raise self._refusal("limit", limit, error) from error.__cause__

    def _weight(self, fair: Fair) -> float:
        try:
            return read_weight(self._call(fair.weight)) if callable(fair.weight) else fair.weight
        except ValueError as error:
            raise self._refusal("weight", fair, error) from error.__cause__

    def _call(self, function: Callable[..., object]) -> object:
        try:
            function = overrides.loaded(function)
            if (by_name := self._by_name_for(function)) is not None:
                return function(**by_name)
            return function(*self._bound.args, **self._bound.kwargs)
        except Exception as error:
            raise ValueError(f"cannot be computed ({type(error).__name__}: {error})") from error

    def _by_name_for(self, function: Callable[..., object]) -> dict[str, Any] | None:
        """The arguments to pass by name, or None if the function does not use the task's names."""
        if (wanted := _names_taken_by(function)) is None:
            return None
        known = {name: self._named[name] for name in wanted.names if name in self._named}
        if wanted.required - known.keys() or (wanted.names and not known):
            return None
        return {**self._bound.arguments, **self._kwargs, **known} if wanted.takes_rest else known

    def _fingerprint(self) -> str:
        """A digest of the arguments that ignores how they were passed and the order of dicts."""
        parameters = self._bound.signature.parameters
        given = {
            name: value
            for name, value in self._bound.arguments.items()
            if not _is_same(value, parameters[name].default)
        }
        if self._task.is_subscriber:
            # Every event has its own id, so with the id in the digest none would be a duplicate.
            given = {"topic": given["event"].topic, "payload": given["event"].payload}
        text = codec.encode(given, True, 2**30, depth=-3)
        plain = json.loads(text, object_hook=_with_sorted_pairs)
        return f":{names.digest(json.dumps(plain, sort_keys=True))}"

    def _refusal(self, part: str, limit: Limit, error: ValueError) -> PayloadError:
        which = f"the {part} of its {type(limit).__name__}"
        return PayloadError(f"Cannot enqueue {self._task.module_path}: {which} {error}.")


@lru_cache(maxsize=1024)
def _chunk_digest(*parts: object) -> str:
    return f"chunk:{names.digest(ascii(parts))}"


class _Names(NamedTuple):
    names: tuple[str, ...]
    required: frozenset[str]
    takes_rest: bool


@lru_cache(maxsize=1024)
def _names_taken_by(function: Callable[..., object]) -> _Names | None:
    """None unless all of its parameters can be passed by name."""
    try:
        parameters = signature_of(function).parameters.values()
    except (TypeError, ValueError):
        return None
    if any(one.kind in (one.VAR_POSITIONAL, one.POSITIONAL_ONLY) for one in parameters):
        return None
    named = [one for one in parameters if one.kind is not one.VAR_KEYWORD]
    required = frozenset(one.name for one in named if one.default is one.empty)
    return _Names(tuple(one.name for one in named), required, len(named) < len(parameters))


def _is_same(value: object, default: object) -> bool:
    return value is default or (type(value) is type(default) and value == default)


def _with_sorted_pairs(mapping: dict[str, Any]) -> dict[str, Any]:
    """A dict whose keys are not all text is stored as a list of pairs."""
    if TAG in mapping and mapping[TAG][0] == "dict":
        mapping[TAG][1].sort(key=lambda pair: json.dumps(pair[0]))
    return mapping


def _text(key: object) -> str:
    parts = key if isinstance(key, tuple | list) else [key]
    if parts and all(isinstance(part, _SCALARS) for part in parts):
        return ":".join(map(str, parts))
    raise values.refusal("text, a number or a tuple of them", key)
