"""A job's labels: short strings to search by."""

import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any
from uuid import UUID

from djbus.conf import values
from djbus.exceptions import PayloadError, UnknownTask
from djbus.tasks import middleware, registry
from djbus.tasks.adoption import adopt
from djbus.tasks.definition import OwnTask
from djbus.tasks.serialization import codec, secret_keys, secret_values

MOST_LABELS = 32


def for_job(
    task: OwnTask,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    kept: Mapping[str, str] | None = None,
    *,
    with_own: bool = True,
) -> str | None:
    """The task's own labels and the middleware's, as JSON. `kept` replaces the middleware's."""
    job = middleware.NewJob(task.original, args, kwargs, dict(kept or {}))
    if with_own and task.labels:
        secret = secret_keys.secret_of(task)
        arguments = task.parameters.by_name(args, kwargs)
        for key, template in task.labels.items():
            try:
                job.labels[key] = secret_keys.fill(template, arguments, secret)
            except ValueError as error:
                raise _refusal(task, key, error) from None
            if _is_copy(task, key, args, kwargs):
                job.labels[key] = secret_keys.digest(str(job.labels[key]))
    for hook in middleware.current().on_enqueue if kept is None else ():
        hook(job)

    if len(job.labels) > MOST_LABELS:
        raise PayloadError(f"Cannot enqueue {task.module_path}: more than {MOST_LABELS} labels.")
    clean = {}
    for key, value in job.labels.items():
        try:
            if value is not None:
                clean[values.name(key)] = text(value)
        except ValueError as error:
            raise _refusal(task, key, error) from None
    return json.dumps(clean, ensure_ascii=False) if clean else None


def without_copies(
    task: OwnTask, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, str] | None:
    """The task's templates as they may be stored, or None if none of them repeats a secret."""
    if not (copies := [key for key in task.labels if _is_copy(task, key, args, kwargs)]):
        return None
    return {**task.labels, **{key: secret_keys.digest(task.labels[key]) for key in copies}}


def _is_copy(task: OwnTask, key: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether the caller of `using` copied a secret into the label's text."""
    template = task.labels[key]
    repeats = secret_values.repeats(template, secret_keys.secret_of(task), args, kwargs)
    return repeats and not task.is_subscriber and template != _declared(task).get(key)


def _declared(task: OwnTask) -> Mapping[str, str]:
    """The labels in the task's decorator, whose text can equal a secret only by chance."""
    try:
        return adopt(registry.at(task.module_path)).labels
    except UnknownTask:
        # Other backends take tasks that cannot be imported.
        return {}


def text(value: object) -> str:
    shown = str(value) if isinstance(value, str | int | float | Decimal | UUID) else None
    if shown is None or len(shown) > values.LONGEST_NAME or codec.UNSTORABLE.search(shown):
        wanted = f"text of up to {values.LONGEST_NAME} characters with no NUL or lone surrogate"
        raise values.refusal(wanted, value)
    return shown


def _refusal(task: OwnTask, key: object, error: ValueError) -> PayloadError:
    return PayloadError(f"Cannot enqueue {task.module_path}: the label {key!r} {error}.")
