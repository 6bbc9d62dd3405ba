"""What is the same for every run of a task with the same options."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from djbus import conf
from djbus.tasks import overrides, registry
from djbus.tasks.definition import AnyTask, Task
from djbus.tasks.parameters import parameters_of

# Each is given a job's origin, and raises UnknownTask if this process must not run the job.
guards: list[Callable[[Mapping[str, Any]], None]] = []


class Recipe(NamedTuple):
    task: AnyTask
    is_async: bool
    atomic: bool
    misfit: Callable[..., str | None] | None
    timeout: float | None


def read(path: str, changes: str | None) -> Recipe:
    if origin := overrides.origin_of(changes):
        for guard in guards:
            guard(origin)
    task = overrides.apply(registry.resolve(path), changes)
    misfit = parameters_of(task).misfit if isinstance(task, Task) else None
    atomic, is_async = getattr(task, "atomic", False), inspect.iscoroutinefunction(task.func)
    timeout = getattr(task, "timeout", None) or conf.current().timeout
    return Recipe(task, is_async, atomic, misfit, timeout)
