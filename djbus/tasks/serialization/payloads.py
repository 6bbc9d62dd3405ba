"""A job's arguments and result as stored text, with errors that name what was refused."""

from collections.abc import Mapping, Sequence
from typing import Any

from djbus import conf
from djbus.exceptions import PayloadError
from djbus.tasks.definition import OwnTask
from djbus.tasks.serialization import codec


def pack_arguments(task: OwnTask, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    typed, limit = task.is_typed, conf.current().max_payload
    if text := codec.encode_flat_call(args, kwargs, limit):
        return text
    # A keyword may be a member of a `TextChoices`, and is stored as its plain text.
    kwargs = {str.__str__(name): value for name, value in kwargs.items()} if kwargs else kwargs
    try:
        # The two levels of the envelope do not count towards the limit of nesting.
        return codec.encode([list(args), kwargs], typed, limit, depth=-2, enums=True)
    except codec.Refusal as refusal:
        step = refusal.path[-2] if refusal.path[1:] else _largest(args, kwargs)
        name = task.parameters.name_at(step) if isinstance(step, int) else repr(step)
        what = f"argument {name}{refusal.explain(skip=2)}"
        message = f"Cannot enqueue {task.module_path}: {what}."
        if _is_refused_by_django(task, refusal):
            message = f"Unsupported type. {message}"
        raise PayloadError(message) from None


def _is_refused_by_django(task: OwnTask, refusal: codec.Refusal) -> bool:
    """A task of Django's own `@task` gets the error that Django's backends would give it."""
    return not task.is_typed and isinstance(refusal, codec.UnsupportedType)


def _largest(args: Sequence[Any], kwargs: Mapping[str, Any]) -> int | str:
    given: list[tuple[int | str, Any]] = [*enumerate(args), *kwargs.items()]
    return max(given, key=lambda pair: len(ascii(pair[1])))[0]


def pack_result(task: OwnTask, value: object) -> str | None:
    if value is None:
        return None
    try:
        return codec.encode(value, task.is_typed, conf.current().max_payload, enums=True)
    except codec.Refusal as refusal:
        message = f"{task.module_path} ran to its end, but its result{refusal.explain()}."
        if _is_refused_by_django(task, refusal):
            raise TypeError(f"Unsupported type. {message}") from None
        raise PayloadError(message) from None
