"""Pausing and resuming a queue, a task or a fair key."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now
from django.dispatch import Signal
from django.utils import timezone

from djbus import actions, compat, signals
from djbus.conf import values
from djbus.db.caller import Caller
from djbus.exceptions import InvalidOption
from djbus.limits import names, waking
from djbus.limits.breakers import Change
from djbus.operations import activity, fair_keys
from djbus.operations.fair_keys import GivenKey
from djbus.store import hints
from djbus.tasks import registry
from djbus.tasks.definition import AnyTask
from djbus.tasks.execution import breaker_input
from djbus.tasks.reporting.job_signals import send_about
from djbus.tasks.serialization.errors import storable

if TYPE_CHECKING:
    from djbus.models import Activity

_LONGEST_REASON = 500
_LONGEST_BY = 200
_PAUSED = {"queue": signals.queue_paused, "task": signals.task_paused, "key": signals.key_paused}
_RESUMED = {
    "queue": signals.queue_resumed,
    "task": signals.task_resumed,
    "key": signals.key_resumed,
}


class Subject(NamedTuple):
    # "queue", "task", or "key" with the stored name of a fair key.
    kind: str
    name: str

    def all_names(self) -> list[str]:
        """A task's jobs may still wait under its former paths."""
        if self.kind == "task":
            registry.discover()
            for task in registry.declared():
                if self.name in (paths := [task.module_path, *task.aliases]):
                    return paths
        return [self.name]

    @property
    def rows(self) -> Any:
        from djbus.models import FairKey, Queue, TaskPause

        return {"queue": Queue.objects, "task": TaskPause.objects, "key": FairKey.objects}[
            self.kind
        ]

    def announce(self, signal: Signal, **facts: str) -> None:
        if self.kind == "key":
            send_about("a fair key", signal, key=names.split(self.name)[1], **facts)
        else:
            send_about(f"{self.kind} {self.name}", signal, **{self.kind: self.name}, **facts)


def pause(
    queue: str | None = None,
    reason: str = "",
    *,
    task: AnyTask | str | None = None,
    key: GivenKey | None = None,
    until: datetime | timedelta | float | str | None = None,
    by: str = "",
) -> None:
    """Start no more jobs of a queue, a task or a fair key: `djbus.pause("mail", "SMTP is down")`.

    Running jobs finish, and enqueueing goes on. `until` is a time or a duration.
    """
    pause_on_record(_subject(queue, task, key, "pause"), reason, until, by)


def resume(
    queue: str | None = None,
    *,
    task: AnyTask | str | None = None,
    key: GivenKey | None = None,
    by: str = "",
) -> None:
    """End a pause: `djbus.resume("mail")`. What is not paused is left as it is."""
    resume_on_record(_subject(queue, task, key, "resume"), by)


def pause_on_record(subject: Subject, reason: str, until: object, by: str) -> "Activity":
    caller, is_key = Caller(), subject.kind == "key"
    reason, by = _text(reason, _LONGEST_REASON), _text(by, _LONGEST_BY)
    fields = {"paused_at": Now(), "paused_until": _end(until), "paused_by": by}
    caller.schema()
    with transaction.atomic(caller.alias):
        for name in subject.all_names():
            subject.rows.update_or_create(name=name, defaults={**fields, "pause_reason": reason})
        about = fair_keys.facts_about(subject.name) if is_key else {subject.kind: subject.name}
        entry = activity.record(actions.PAUSE, by, **about, reason=reason)
    if is_key:
        waking.restamp(caller, subject.name)
    subject.announce(_PAUSED[subject.kind], reason=reason, by=by)
    return entry


def resume_on_record(subject: Subject, by: str) -> "Activity | None":
    """End a pause and close any open breaker. None if there was neither."""
    from djbus.models import Breaker

    caller, by = Caller(), _text(by, _LONGEST_BY)
    about = {"fair_key" if subject.kind == "key" else subject.kind: subject.name}
    paths, wakeups = subject.all_names(), hints.Hints(vague=True)
    wakeups.free(map(names.of_task, paths) if subject.kind == "task" else ())
    caller.schema()
    with transaction.atomic(caller.alias):
        paused = subject.rows.filter(name__in=paths, paused_at__isnull=False)
        lasting = paused.filter(Q(paused_until=None) | Q(paused_until__gt=Now()))
        # The end of the pause stays, so that the wait during it is not blamed on the workers.
        ended = lasting.update(paused_at=None, paused_until=Now(), paused_by="", pause_reason="")
        tripped = Breaker.objects.filter(
            kind=subject.kind, name__in=paths, open_until__isnull=False
        )
        if not (closed := tripped.delete()[0]) and not ended:
            return None
        entry = activity.record(actions.RESUME, by, **about)
        hints.send_on_commit(caller, wakeups)
    if closed:
        breaker_input.announce(subject.kind, Change(subject.name, None, 0))
    subject.announce(_RESUMED[subject.kind], by=by)
    return entry


def _subject(queue: object, task: object, key: object, operation: str) -> Subject:
    if key is not None:
        if queue is not None or task is not None:
            raise InvalidOption(f"{operation}() takes a key alone, as a key spans all queues.")
        return Subject("key", fair_keys.meant(key))
    if queue is not None and task is not None:
        raise InvalidOption(f"{operation}() takes a queue or a task, not both.")
    if compat.is_task(queue):
        raise InvalidOption(f"To {operation} a task, name it: {operation}(task=...).")
    if compat.is_task(task):
        return Subject("task", task.module_path)
    kind = "queue" if task is None else "task"
    try:
        return Subject(kind, values.name(queue if task is None else task))
    except ValueError as error:
        raise InvalidOption(f"The {kind} of {operation}() {error}.") from None


def _text(given: object, longest: int) -> str:
    return storable(str(given or "").strip(), longest)


def _end(until: object) -> object:
    if isinstance(until, datetime):
        if settings.USE_TZ and timezone.is_naive(until):
            raise InvalidOption("until of pause() must be an aware datetime, or a duration.")
        return until
    try:
        return None if until is None else Now() + timedelta(seconds=values.duration(until))
    except ValueError as error:
        raise InvalidOption(f"until of pause() {error}.") from None
