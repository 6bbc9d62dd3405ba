"""A job's labels: short strings to search by."""

import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any
from uuid import UUID

from djbus.conf import values
from djbus.exceptions import PayloadError
from djbus.tasks import middleware, templates
from djbus.tasks.definition import AnyTask
from djbus.tasks.parameters import parameters_of
from djbus.tasks.serialization import codec

MOST_LABELS = 32


def for_job(
    task: AnyTask,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    kept: Mapping[str, str] | None = None,
) -> str | None:
    """The task's own labels, with those of the middleware or else the `kept`, as JSON text."""
    declared: Mapping[str, str] = getattr(task, "labels", {})
    arguments = parameters_of(task).by_name(args, kwargs) if declared else {}
    labels: dict[str, Any] = dict(kept or {})
    for key, template in declared.items():
        try:
            labels[key] = templates.fill(template, arguments)
        except ValueError as error:
            raise _refusal(task, key, error) from None

    return _finish(middleware.NewJob(task, args, kwargs, labels), ask_middleware=kept is None)


def of_middleware(task: AnyTask, args: Sequence[Any], kept: Mapping[str, str] | None) -> str | None:
    """Without the task's own."""
    return _finish(middleware.NewJob(task, args, {}, dict(kept or {})), ask_middleware=kept is None)


def _finish(job: middleware.NewJob, *, ask_middleware: bool) -> str | None:
    task = job.task
    for hook in middleware.current().on_enqueue if ask_middleware else ():
        hook(job)

    if len(job.labels) > MOST_LABELS:
        raise PayloadError(f"Cannot enqueue {task.module_path}: more than {MOST_LABELS} labels.")
    clean = {}
    for key, value in job.labels.items():
        try:
            if value is not None:
                clean[values.name(key)] = _text(value)
        except ValueError as error:
            raise _refusal(task, key, error) from None
    return json.dumps(clean, ensure_ascii=False) if clean else None


def _text(value: object) -> str:
    text = str(value) if isinstance(value, str | int | float | Decimal | UUID) else None
    if text is None or len(text) > values.LONGEST_NAME or codec.UNSTORABLE.search(text):
        wanted = f"text of up to {values.LONGEST_NAME} characters with no NUL or lone surrogate"
        raise values.refusal(wanted, value)
    return text


def _refusal(task: AnyTask, key: object, error: ValueError) -> PayloadError:
    return PayloadError(f"Cannot enqueue {task.module_path}: the label {key!r} {error}.")
