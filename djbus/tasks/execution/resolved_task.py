"""What is the same for every run of a task with the same options."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from djbus import conf
from djbus.tasks import registry
from djbus.tasks.definition import AnyTask, Task
from djbus.tasks.parameters import parameters_of
from djbus.tasks.serialization import overrides

# Each is given a job's origin, and raises UnknownTask if this process must not run the job.
guards: list[Callable[[Mapping[str, Any]], None]] = []


class ResolvedTask(NamedTuple):
    task: AnyTask
    is_async: bool
    atomic: bool
    signature_error: Callable[..., str | None] | None
    timeout: float | None


def check_origin(origin: Mapping[str, Any]) -> None:
    for guard in guards:
        guard(origin)


def read(path: str, changes: str | None) -> ResolvedTask:
    task = overrides.apply(registry.resolve(path), changes)
    signature_error = parameters_of(task).signature_error if isinstance(task, Task) else None
    atomic, is_async = getattr(task, "atomic", False), inspect.iscoroutinefunction(task.func)
    timeout = getattr(task, "timeout", None) or conf.current().timeout
    return ResolvedTask(task, is_async, atomic, signature_error, timeout)
