"""`DJBUS["MIDDLEWARE"]`: classes that can label a job as it is enqueued and wrap its run.

class TenantMiddleware:
    def on_enqueue(self, job):
        job.labels["tenant"] = get_tenant()

    @contextmanager
    def around_run(self, job):
        with use_tenant(job.labels.get("tenant")):
            yield
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from django.utils.module_loading import import_string

from djbus import conf
from djbus.exceptions import NotConfigured
from djbus.tasks.definition import AnyTask


@dataclass(slots=True)
class NewJob:
    """What `on_enqueue` is given. Only a change to `labels` has an effect."""

    task: AnyTask
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    labels: dict[str, Any]


class Hooks(NamedTuple):
    on_enqueue: list[Callable[[NewJob], None]]
    # Each is given the `CurrentJob`.
    around_run: list[Callable[[Any], AbstractContextManager[Any]]]


def current() -> Hooks:
    return load(conf.current().middleware)


@lru_cache(maxsize=8)
def load(paths: tuple[str, ...]) -> Hooks:
    hooks = Hooks([], [])
    for index, path in enumerate(paths):
        place = f'DJBUS["MIDDLEWARE"][{index}], {path!r},'
        try:
            instance = import_string(path)()
        except (ImportError, TypeError) as error:
            raise NotConfigured(f"{place} cannot be imported and built: {error}") from error
        on_enqueue = getattr(instance, "on_enqueue", None)
        around_run = getattr(instance, "around_run", None)
        if not (on_enqueue or around_run):
            raise NotConfigured(f"{place} has neither on_enqueue nor around_run.")
        for hook in filter(None, (on_enqueue, around_run)):
            is_async = inspect.iscoroutinefunction(hook) or inspect.isasyncgenfunction(hook)
            if is_async or not callable(hook):
                fault = "an async hook" if is_async else "a hook that cannot be called"
                raise NotConfigured(f"{place} has {fault}; hooks are plain functions.")
        if on_enqueue:
            hooks.on_enqueue.append(on_enqueue)
        if around_run:
            bare = inspect.isgeneratorfunction(around_run)
            hooks.around_run.append(contextmanager(around_run) if bare else around_run)
    return hooks
