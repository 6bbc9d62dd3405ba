"""What `runbus` does in place of `celery worker` and `celery beat`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from celery.fixups.django import DjangoFixup, DjangoWorkerFixup
from django.apps import apps

from djbus.conf.schema import WorkerGroup
from djbus.contrib.celery import beat, declarations, lifecycle, pool
from djbus.contrib.celery.commands import DRAIN
from djbus.runtime.extension import Extension
from djbus.store.fleet.declarations import Declared


class _IdleFixup(DjangoWorkerFixup):
    """Celery's own would set Django up again, and close djbus's connections around each task."""

    def validate_models(self) -> None:
        pass

    def install(self) -> None:
        pass


class Host(Extension):
    def __init__(self, app: Any) -> None:
        self.app = app
        # django-celery-beat takes `beat_schedule` into its tables, where staff may disable entries.
        self._has_stored_schedules = apps.is_installed("django_celery_beat")

    def load(self) -> None:
        """Import what `autodiscover_tasks`, `imports` and `include` name."""
        for fixup in self.app._fixups:
            if isinstance(fixup, DjangoFixup) and not os.environ.get(DRAIN):
                fixup.worker_fixup = _IdleFixup(self.app)
        self.app.loader.import_default_modules()
        self.app.finalize()

    def group_defaults(self) -> Mapping[str, Any]:
        return pool.defaults(self.app.conf)

    def has_entries(self) -> bool:
        return not self._has_stored_schedules and bool(beat.entries_of(self.app))

    def declarations(self, faults: list[str]) -> Iterable[Declared]:
        return () if self._has_stored_schedules else beat.declarations(self.app, faults)

    def banner(self, groups: Sequence[WorkerGroup]) -> Iterator[tuple[str, str]]:
        tasks = sum(not name.startswith("celery.") for name in self.app.tasks)
        sharing = pool.in_words(groups)
        yield "celery", f"app {self.app.main}, {tasks} task{'s' * (tasks != 1)}{sharing}"
        if self._has_stored_schedules:
            yield "beat", "the scheduler runs django-celery-beat's periodic tasks"

    def duties(self) -> Iterator[Callable[[], float]]:
        if self._has_stored_schedules:
            from djbus.contrib.celery.stored_schedules import StoredSchedules

            yield StoredSchedules(self.app).step

    def start_supervisor(self, groups: Sequence[WorkerGroup]) -> None:
        if groups:
            lifecycle.start_supervisor(self.app, groups)

    def start_child(self, role: str, group: WorkerGroup | None) -> None:
        # Jobs run on other threads too, for which the default app is the current one.
        self.app.set_default()
        if role == "scheduler":
            lifecycle.start_beat(self.app)
        else:
            lifecycle.start_worker(self.app, group or WorkerGroup())

    def stop_child(self, role: str) -> None:
        if role != "scheduler":
            lifecycle.stop_worker()


def current() -> Host | None:
    """The host of the foremost app, as `celery -A` names just one. Others only add their tasks."""
    hosts = list(map(_host_of, declarations.apps()))
    return hosts[0] if hosts else None


def _host_of(app: Any) -> Host:
    host: Host | None = getattr(app, "djbus_host", None)
    if host is None:
        # It is noted first, since loading may run the system checks, which ask for it.
        host = app.djbus_host = Host(app)
        host.load()
    return host
