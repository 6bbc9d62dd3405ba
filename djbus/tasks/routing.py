"""Which backend a `djbus.Task` goes to."""

from collections.abc import Mapping, Sequence
from typing import Any

from asgiref.sync import sync_to_async
from django.conf import settings

from djbus import compat
from djbus.tasks import definition, foreign_backends, registry
from djbus.tasks.backend import Backend
from djbus.tasks.definition import AnyTask, OwnTask

_unconfigured = Backend("default", {})


def tasks_is_set() -> bool:
    return hasattr(settings, "TASKS") and settings.is_overridden("TASKS")  # type: ignore[misc]


def backend_for(task: AnyTask) -> compat.BaseTaskBackend:
    if task.backend == "default" and not tasks_is_set():
        return _unconfigured
    return compat.task_backends[task.backend]


def djbus_is_a_backend() -> bool:
    return not tasks_is_set() or any(isinstance(one, Backend) for one in compat.task_backends.all())


def validate(task: AnyTask) -> None:
    """Validate by djbus's rules, so that swapping the backend in tests cannot break an import."""
    backend = backend_for(task)
    (backend if isinstance(backend, Backend) else _unconfigured).validate_task(task)


def enqueue(
    task: OwnTask, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> "compat.TaskResult[..., Any]":
    backend = backend_for(task)
    if foreign_backends.needs_wrapper(backend):
        return foreign_backends.enqueue(backend, task, args, kwargs)
    return backend.enqueue(task, list(args), dict(kwargs))


definition.routing.register(
    definition.Routing(validate, backend_for, enqueue, sync_to_async(enqueue), registry.at)
)
