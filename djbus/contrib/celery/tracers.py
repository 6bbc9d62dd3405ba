"""Celery's tracer for each task, built so that djbus is told when the function starts and ends."""

from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

from celery.app import trace

from djbus.contrib.celery import logs, running


@cache
def tracer_of(task: Any) -> Callable[..., Any]:
    _watch_calls(task)
    trace.logger.addFilter(logs.filter_record)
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
        if run is None or run.around_call is None or run.task is not self:
            return plain(self, *args, **kwargs)
        around, run.around_call = run.around_call, None
        function = partial(plain, self) if is_custom else self.run
        return around(run, partial(function, *args, **kwargs))

    # `task_has_custom` overlooks a method that seems to come from Celery's own module.
    watched.__module__ = __name__
    kind.__call__ = watched
