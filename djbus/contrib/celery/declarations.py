"""Each Celery task as a task of djbus, with the options that its attributes stand for."""

import inspect
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from celery import _state
from celery.utils.time import rate
from django.apps import apps as django_apps

from djbus.conf.reading import MOST_ATTEMPTS
from djbus.limits.kinds import RateLimit
from djbus.tasks.definition import Library, OwnTask, library, undeclared
from djbus.tasks.error_classes import ErrorClass
from djbus.tasks.parameters import Parameters

_apps: list[weakref.ref[Any]] = []


def _any_arguments(*args: Any, **kwargs: Any) -> None: ...


class _Unchecked(Parameters):
    """Celery checks a call itself, and a task's `__call__` may take what its `run` does not."""

    def _signature_error(self, positional: int, *keywords: str) -> None:
        return None

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
        try:
            return super().bind(args, kwargs)
        except TypeError:
            return inspect.signature(_any_arguments).bind(*args, **kwargs)


@lru_cache(maxsize=4096)
def _parameters(func: Callable[..., Any]) -> Parameters:
    # The `self` of a bound task is left out in the same way as a context.
    return _Unchecked(getattr(func, "__func__", func), inspect.ismethod(func))


@dataclass(frozen=True, kw_only=True)
class CeleryTask(OwnTask):
    celery_name: str
    # The Celery task itself, or None if this process only sends to its name.
    celery_task: Any

    # Most Celery tasks are never run twice, and a claim for each job would be too slow for them.
    is_always_prefetched = True

    @property
    def retried_errors(self) -> tuple[ErrorClass, ...] | None:
        """Celery retries only when asked. So does djbus, unless `TASK_OPTIONS` asks for it."""
        return self.retry_on if self.max_attempts or self.retry_on else ()

    def attempts_allowed(self, default: int) -> int:
        """Only `autoretry_for` tells in advance that a task may have more than one attempt."""
        if self.retried_errors != ():
            return self.max_attempts or default
        return most_attempts(self.celery_task) if hasattr(self.celery_task, "_orig_run") else 1

    @property
    def module_path(self) -> str:
        return self.celery_name

    @property
    def name(self) -> str:
        return self.celery_name

    @property
    def paths(self) -> tuple[str, str]:
        return self.celery_name, self.celery_name

    @property
    def parameters(self) -> Parameters:
        return _parameters(self.func)


def add_app(app: Any) -> None:
    _apps.append(weakref.ref(app))


def apps() -> list[Any]:
    """The apps of djbus's class: the current one, and then the others from the newest."""
    living = [app for ref in reversed(_apps) if (app := ref()) is not None]
    return sorted(living, key=lambda app: app is not _state.get_current_app())


def named(app: Any, name: str) -> CeleryTask:
    """The task to send a message to, whether or not this process has declared it."""
    source = _tasks_of(app).get(name)
    return _undeclared(app, name) if source is None else of(source)


@lru_cache(maxsize=4096)
def of(source: Any) -> CeleryTask:
    options: dict[str, Any] = {"on_interrupt": "rerun" if _may_rerun(source) else "dead"}
    if source.throws:
        throws = source.throws
        options["discard_on"] = (throws,) if isinstance(throws, type) else tuple(throws)
    if source.time_limit:
        options["timeout"] = float(source.time_limit)
    if source.rate_limit and not source.app.conf.worker_disable_rate_limits:
        options["rate_limit"] = _rate_limit(source.rate_limit)
    return undeclared(
        CeleryTask,
        func=getattr(source, "_orig_run", source.run),
        celery_name=source.name,
        celery_task=source,
        queue_name=source.app.conf.task_default_queue,
        from_decorator=frozenset(options),
        **options,
    )


@lru_cache(maxsize=4096)
def _undeclared(app: Any, name: str) -> CeleryTask:
    return undeclared(
        CeleryTask,
        func=_any_arguments,
        celery_name=name,
        celery_task=None,
        queue_name=app.conf.task_default_queue,
        on_interrupt="dead",
    )


def _may_rerun(source: Any) -> bool:
    if source.retry_on_worker_lost:
        return True
    return bool(source.acks_late) and source.reject_on_worker_lost is not False


def _rate_limit(limit: str | float) -> RateLimit | None:
    """Celery spaces the starts evenly, with no burst."""
    per_second = rate(limit)
    return RateLimit(1, per=1 / per_second) if per_second else None


def most_attempts(source: Any) -> int:
    """How many attempts a task may have, if it asks for every retry."""
    default = getattr(source, "retry_kwargs", {}).get("max_retries", source.max_retries)
    retries = getattr(source, "override_max_retries", default)
    return MOST_ATTEMPTS if retries is None else int(min(retries + 1, MOST_ATTEMPTS))


def _tasks_of(app: Any) -> Mapping[str, Any]:
    """Reading `tasks` finalizes an app, which must not happen while its project is loading."""
    tasks: Mapping[str, Any] = app.tasks if django_apps.ready and app.autofinalize else app._tasks
    return tasks


def _find(name: str) -> CeleryTask | None:
    found = (_tasks_of(app).get(name) for app in apps())
    return next((of(source) for source in found if source is not None), None)


def _all() -> Iterator[CeleryTask]:
    for app in reversed(apps()):
        yield from map(of, list(_tasks_of(app).values()))


library.register(Library(_find, _all))
