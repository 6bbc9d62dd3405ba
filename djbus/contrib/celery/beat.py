"""`beat_schedule` as recurring entries."""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

import celery
from celery import beat, schedules
from kombu.exceptions import KombuError

from djbus import conf
from djbus.conf import values
from djbus.contrib.celery import messages, sending
from djbus.contrib.celery.declarations import apps
from djbus.recurring import entries as recurring
from djbus.store.fleet.declarations import Declared
from djbus.tasks.decorator import task
from djbus.tasks.entries import entry_settings, skipped

_SETTING = "beat_schedule"
_JOB_OPTIONS = frozenset(("queue", "priority", "expires"))
_READERS = {**recurring.READERS, "both_days": values.flag}


def given_to(app: Any) -> dict[str, Any]:
    """`beat_schedule`, with the entry that beat adds for a result backend that needs it."""
    given = dict(app.conf.beat_schedule or {})
    if app.conf.result_backend and app.conf.result_expires and not app.backend.supports_autoexpire:
        name = "celery.backend_cleanup"
        given.setdefault(name, {"task": name, "schedule": schedules.crontab(0, 4)})
    return given


def entries_of(app: Any) -> dict[Any, Any]:
    """Those entries, each under the key of its recurring entry."""
    return {_key(str(name), entry): entry for name, entry in given_to(app).items()}


def _key(name: str, entry: Any) -> str:
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    # `add_periodic_task` names an entry after its call, whose arguments may be secret.
    path, has_call, _ = name.partition("(")
    if has_call and isinstance(entry, Mapping) and entry.get("task") == path:
        return f"{path}#{digest}"
    return name if len(name) <= values.LONGEST_NAME else f"{name[:100]}#{digest}"


def declarations(app: Any, faults: list[str]) -> Iterator[Declared]:
    given = entries_of(app)
    translated: dict[object, object] = {}
    for key, fields in given.items():
        try:
            if key in conf.current().recurring_tasks:
                raise ValueError('DJBUS["RECURRING_TASKS"] has an entry of that name')
            entry = beat.ScheduleEntry(**{**fields, "name": key, "app": app})
            translated[key] = {**_timing(entry.schedule), **_call(app, entry)}
        except (ValueError, TypeError, AttributeError, KeyError, KombuError) as error:
            faults.append(f"{entry_settings.place_of(_SETTING, key)} cannot be run: {error}.")
    for key, entry in entry_settings.read(_SETTING, translated, _READERS, faults).items():
        yield Declared(recurring.KIND, key, recurring.with_defaults(entry))
    yield from skipped.declarations(_SETTING, given, faults)


def _timing(schedule: Any) -> dict[str, Any]:
    is_due = getattr(type(schedule), "is_due", None)
    if is_due is schedules.schedule.is_due and not schedule.relative:
        return {"schedule": schedule.run_every}
    if is_due is schedules.schedule.is_due:
        return {"schedule": _on_the_clock(schedule.run_every), "timezone": _zone(schedule)}
    if is_due is not schedules.crontab.is_due:
        raise ValueError(f"its schedule is a {type(schedule).__name__}, not a crontab or interval")
    day, weekday = _field(schedule.day_of_month, 1, 31), _field(schedule.day_of_week, 0, 6)
    time = f"{_field(schedule.minute, 0, 59)} {_field(schedule.hour, 0, 23)}"
    return {
        "schedule": f"{time} {day} {_field(schedule.month_of_year, 1, 12)} {weekday}",
        "timezone": _zone(schedule),
        "both_days": None if "*" in (day, weekday) else True,
    }


def _on_the_clock(every: timedelta) -> str:
    """`relative` rounds each run down to the minute, hour or day, whichever its interval has."""
    rules = {60: "@minutely", 3600: "@hourly", 86_400: "@daily"}
    if (rule := rules.get(int(every.total_seconds()))) is None:
        raise ValueError("its interval is relative, and not a minute, hour or day; use a crontab")
    return rule


def _zone(schedule: Any) -> str:
    if schedule.tz.utcoffset(None) == timedelta(0):
        return "UTC"
    if not hasattr(schedule.tz, "key"):
        raise ValueError("its time zone has no name; set Celery's `timezone`")
    return str(schedule.tz.key)


def _field(numbers: set[int], first: int, last: int) -> str:
    """Write the values of a crontab's field as briefly as cron allows."""
    ordered = sorted(numbers)
    step = ordered[1] - ordered[0] if ordered[1:] else 0
    if step and ordered == list(range(first, last + 1, step)) and (step == 1 or ordered[2:]):
        return "*" if step == 1 else f"*/{step}"
    runs = (
        [number for _, number in run]
        for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _call(app: Any, entry: Any) -> dict[str, Any]:
    """A tick's job is of the task itself, unless only Celery's own code can make its message."""
    if (target := app.tasks.get(entry.task)) is None:
        raise ValueError(f"the app has no task {entry.task!r}")
    args, kwargs = list(entry.args or ()), dict(entry.kwargs)
    own = {name: getattr(target, name, None) for name in _JOB_OPTIONS}
    route = app.amqp.router.route({**own, **entry.options}, entry.task, args, kwargs, target)
    queue = route["queue"].name
    place = {"queue_name": None if queue == app.conf.task_default_queue else queue}
    if not (
        route.keys() - _JOB_OPTIONS
        or isinstance(route.get("expires"), datetime)
        or type(target).apply_async is not celery.Task.apply_async
        or any(isinstance(one, beat.BeatLazyFunc) for one in (*args, *kwargs.values()))
        or _is_monitored()
    ):
        accepted = messages.accepted(app)
        message, args, kwargs = messages.pack(
            (args, kwargs, {}), {}, {}, target.serializer, accepted
        )
        if not message.arguments:
            priority = sending.job_priority(app, route.get("priority"))
            options = {**place, "priority": priority, "expires": route.get("expires")}
            return {"task": entry.task, "args": args, "kwargs": kwargs, **options}
    call = {"task": send_entry.module_path, "args": [entry.name]}
    return {**call, **place, "description": f"Sends {entry.task}."}


def _is_monitored() -> bool:
    """Whether Sentry checks in each entry, which it does as Celery's scheduler sends one."""
    sentry = sys.modules.get("sentry_sdk")
    integration = sentry and sentry.get_client().get_integration("celery")
    return bool(getattr(integration, "monitor_beat_tasks", False))


class Sender(beat.Scheduler):
    """Celery's scheduler, only to send one entry. Alone, it would log an error and go on."""

    def __init__(self, app: Any) -> None:
        super().__init__(app, lazy=True)
        self._error: Exception | None = None

    def send(self, entry: Any) -> None:
        self.apply_entry(entry)
        if self._error:
            raise self._error

    def apply_async(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().apply_async(*args, **kwargs)
        except beat.SchedulingError as error:
            self._error = error


@task(atomic=True)
def send_entry(name: str) -> None:
    app = apps()[0]
    entry = beat.ScheduleEntry(**{**entries_of(app)[name], "name": name, "app": app})
    Sender(app).send(entry)
