"""Running the periodic tasks that django-celery-beat keeps, by its own rules."""

import logging
import math
from time import monotonic
from typing import Any

from celery.beat import SchedulingError
from django.db import InterfaceError, OperationalError, router, transaction
from django_celery_beat.models import PeriodicTask, PeriodicTasks
from django_celery_beat.schedulers import ModelEntry

from djbus.contrib.celery import beat, declarations
from djbus.tasks.decorator import task

logger = logging.getLogger("djbus")

# How often to look for changes, as django-celery-beat does.
_LOOK_EVERY = 5.0
# A change that `QuerySet.update` makes is not noted, so all rows are read this often anyway.
_READ_EVERY = 60.0
_RETRY_AFTER = 30.0
# A step ends after this many seconds, so that the scheduler's other duties go on.
_LONGEST_STEP = 0.5


class StoredSchedules:
    """Any number of schedulers may run this. A row is locked while its task is sent."""

    def __init__(self, app: Any) -> None:
        self._app = app
        self._alias = router.db_for_write(PeriodicTask)
        self._rows = PeriodicTask.objects.using(self._alias).filter(enabled=True)
        self._uninstalled = beat.given_to(app)
        self._changed_at = None
        self._read_at = -math.inf
        # When to look at each row next, by its id.
        self._due: dict[int, float] = {}

    def step(self) -> float:
        began = monotonic()
        self._install()
        changed_at = PeriodicTasks.last_change()
        if changed_at != self._changed_at or began > self._read_at + _READ_EVERY:
            rows = self._rows.select_related("interval", "crontab", "solar", "clocked")
            self._due = {row.pk: self._first_look_at(row) for row in rows}
            self._changed_at, self._read_at = changed_at, began
        until = monotonic() + _LONGEST_STEP
        for pk in [pk for pk, due in self._due.items() if due <= monotonic()]:
            self._due[pk] = monotonic() + self._send_if_due(pk)
            if monotonic() > until:
                return 0
        return max(min([monotonic() + _LOOK_EVERY, *self._due.values()]) - monotonic(), 0)

    def _install(self) -> None:
        """Write `beat_schedule` into the tables, as django-celery-beat does at its start."""
        for name, fields in list(self._uninstalled.items()):
            try:
                with transaction.atomic(self._alias):
                    ModelEntry.from_entry(name, app=self._app, **fields)
            except (OperationalError, InterfaceError):
                raise
            except Exception:
                logger.exception("The entry %s of beat_schedule cannot be stored.", name)
            del self._uninstalled[name]

    def _first_look_at(self, row: Any) -> float:
        if row.one_off or row.expires:
            # Asking such a row whether it is due may write to it, which needs its lock.
            return 0
        try:
            is_due, wait = ModelEntry(row, self._app).is_due()
        except Exception:  # noqa: BLE001
            return 0
        return 0 if is_due else monotonic() + float(wait)

    def _send_if_due(self, pk: int) -> float:
        """Give the seconds until the row should be looked at again."""
        row = None
        try:
            with transaction.atomic(self._alias):
                row = self._rows.select_for_update(skip_locked=True).filter(pk=pk).first()
                if row is None:
                    return _LOOK_EVERY
                entry = ModelEntry(row, self._app)
                is_due, wait = entry.is_due()
                if is_due:
                    self._send(entry)
                    next(entry).save()
                # The next look disables a row that is to run once.
                return 0 if is_due and row.one_off else float(wait or _LOOK_EVERY)
        except (OperationalError, InterfaceError):
            raise
        except Exception:
            logger.exception("The periodic task %s could not be sent.", row.name if row else pk)
            return _RETRY_AFTER

    def _send(self, entry: Any) -> None:
        """A tick that cannot be sent becomes a job, whose death shows in health and the DLQ."""
        try:
            with transaction.atomic(self._alias):
                beat.Sender(self._app).send(entry)
        except SchedulingError:
            queue = entry.model.queue or self._app.conf.task_default_queue
            send_periodic_task.using(queue_name=queue).enqueue(entry.name)


@task(atomic=True, max_attempts=1)
def send_periodic_task(name: str) -> None:
    app = declarations.apps()[0]
    beat.Sender(app).send(ModelEntry(PeriodicTask.objects.get(name=name), app))
