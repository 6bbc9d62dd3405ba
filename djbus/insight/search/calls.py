"""A job's call as a reader of payloads sees it. A search is given nothing else to match."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from djbus.insight.base.wording import last_word
from djbus.insight.jobs import commands, payloads
from djbus.insight.jobs.reads import JobView
from djbus.tasks.commands import run_command
from djbus.tasks.serialization.errors import storable
from djbus.tasks.serialization.secret_arguments import SecretArguments
from djbus.tasks.serialization.tags import REDACTED, TAG

UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
_LONGEST_CALL = 120
_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

# The way to a value, from the outside in. Each step may go by several names.
Path = tuple[tuple[str, ...], ...]


class Leaf(NamedTuple):
    """A value as it is stored, with no other value inside it."""

    path: Path
    value: Any
    # For a saved model: its label, its primary key by field, and its database.
    row: tuple[str, dict[str, Any], str] | None = None


class Call(NamedTuple):
    """Arguments as they are stored, but for the secret ones."""

    args: list[Any]
    kwargs: dict[str, Any]
    secret: SecretArguments

    @classmethod
    def read(cls, task: str, payload: str, secret: SecretArguments) -> "Call | None":
        try:
            args, kwargs = payloads.load_call(commands.without_secrets(task, payload), secret)
            return cls(args, dict(kwargs[TAG][1]) if TAG in kwargs else kwargs, secret)
        except UNREADABLE:
            return None

    def as_stored(self) -> str:
        return _dumps([self.args, self.kwargs]).replace(REDACTED, "")

    def names_at(self, index: int) -> tuple[str, ...]:
        """The names that a positional argument may have. A decorator can leave several."""
        known = (one.at(index, len(self.args)) for one in self.secret.versions[-1:])
        return tuple(dict.fromkeys(name for names in known for name in names if name))

    def leaves(self) -> Iterator[Leaf]:
        lists = [one.chunk for one in self.secret.versions[-1:] if one.chunk]
        for index, value in enumerate(self.args):
            yield from leaves(value, ((*self.names_at(index), *_with_singulars(lists)),))
        for name, value in self.kwargs.items():
            yield from leaves(value, ((str(name),),))

    def parts(self) -> list[str]:
        rest = {one.rest for one in self.secret.versions[-1:]}
        names = [self.names_at(index) for index in range(len(self.args))]
        is_named = all(len(one) == 1 and one[0] not in rest for one in names)
        parts = [
            f"{name[0]}={payloads.literal(value)}" if is_named else payloads.literal(value)
            for name, value in zip(names, self.args, strict=True)
        ]
        parts += [f"{name}={payloads.literal(value)}" for name, value in self.kwargs.items()]
        return parts


def shown(job: JobView) -> str:
    """The call on one short line, such as `send_receipt(order_id=17)`."""
    if job.payload and job.task == run_command.module_path:
        return _cut(commands.arguments_of(job))
    call = Call.read(job.task, job.payload, job.scrub.secret) if job.payload else None
    try:
        inside = "…" if call is None else _cut(", ".join(call.parts()))
    except UNREADABLE:
        inside = "…"
    return f"{_cut(last_word(job.task))}({inside})"


def listed(job: JobView) -> str:
    """The arguments in full, one to a line, with the names that are known."""
    if job.payload and job.task != run_command.module_path:
        with suppress(*UNREADABLE):
            if call := Call.read(job.task, job.payload, job.scrub.secret):
                return storable(",\n".join(call.parts()), payloads.LONGEST_SHOWN)
    return commands.arguments_of(job)


def _cut(text: str) -> str:
    return storable(text[:_LONGEST_CALL], _LONGEST_CALL) + "…" * (len(text) > _LONGEST_CALL)


def _with_singulars(names: Sequence[str]) -> tuple[str, ...]:
    """Each of `order_ids` is an `order_id`."""
    return (*names, *(name[:-1] for name in names if name.endswith("s")))


def leaves(value: Any, path: Path) -> Iterator[Leaf]:
    """Walk a stored value. What is hidden has no leaf."""
    match value:
        case str() if REDACTED in value:
            return
        case str() | int() | float() | None | []:
            yield Leaf(path, value)
        case list(items) | {"__djbus__": ["tuple" | "set" | "frozenset", [_, *_] as items]}:
            inner = (*path[:-1], _with_singulars(path[-1]))
            for one in items:
                yield from leaves(one, inner)
        case {"__djbus__": ["model", [str(label), dict(key), str(database)]]}:
            if REDACTED not in key.values():
                yield Leaf(path, value, (label, key, database))
        case {"__djbus__": ["dataclass" | "registered", [str(), *parts]]}:
            for part in parts:
                yield from leaves(part, path)
        case {"__djbus__": ["event", [_, topic, payload, headers, *_]]}:
            yield from leaves(payload, (*path, ("payload",)))
            yield from leaves({"topic": topic, "headers": headers}, path)
        case {"__djbus__": ["dict", list(pairs)]}:
            for key, one in pairs:
                yield from leaves(one, (*path, (str(key),)))
        case dict() if value and TAG not in value:
            for key, one in value.items():
                yield from leaves(one, (*path, (key,)))
        case _:
            yield Leaf(path, value)
