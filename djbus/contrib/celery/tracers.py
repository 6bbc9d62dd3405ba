"""Celery's tracer for each task, built so that djbus is told when the function starts and ends."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from celery.app import trace

from djbus.contrib.celery import running


@cache
def tracer_of(task: Any) -> Callable[..., Any]:
    _watch_calls(task)
    # Sentry replaces `build_tracer`, so it is looked up only now.
    tracer: Callable[..., Any] = trace.build_tracer(task.name, task, app=task.app)
    return tracer


def _watch_calls(task: Any) -> None:
    """The tracer calls a task that has a `__call__` of its own, in place of its `run`."""
    kind, is_custom = type(task), trace.task_has_custom(task, "__call__")
    plain = kind.__call__

    @wraps(plain)
    def watched(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        run = running.current.get()
        if run is None or run.is_called or run.task is not self:
            return plain(self, *args, **kwargs)
        run.is_called = True
        try:
            return plain(self, *args, **kwargs) if is_custom else self.run(*args, **kwargs)
        finally:
            run.has_ended = True

    # `task_has_custom` overlooks a method that seems to come from Celery's own module.
    watched.__module__ = __name__
    kind.__call__ = watched
