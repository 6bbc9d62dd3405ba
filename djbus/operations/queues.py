"""Pausing, resuming and deleting queues."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from djbus import signals
from djbus.conf import values
from djbus.db.caller import Caller
from djbus.exceptions import InvalidOption, WrongState
from djbus.operations import journal
from djbus.store import hints
from djbus.tasks.announcements import send_about
from djbus.tasks.failures import storable

if TYPE_CHECKING:
    from djbus.models import Activity

_LONGEST_REASON = 500
_LONGEST_BY = 200


def pause(
    queue: str, reason: str = "", *, until: datetime | timedelta | float | None = None, by: str = ""
) -> None:
    """Start no more of a queue's jobs: `djbus.pause("mail", reason="SMTP is down")`.

    Running jobs finish, and enqueueing goes on. `until` is a time or a duration.
    """
    pause_on_record(queue, reason, until, by)


def resume(queue: str, *, by: str = "") -> None:
    """End a pause: `djbus.resume("mail")`. A queue that is not paused is left as it is."""
    resume_on_record(queue, by)


def pause_on_record(queue: str, reason: str, until: object, by: str) -> "Activity":
    from djbus.models import Queue

    name, caller = _name(queue, "pause"), Caller()
    reason, by = _text(reason, _LONGEST_REASON), _text(by, _LONGEST_BY)
    fields = {"paused_at": Now(), "paused_until": _end(until), "paused_by": by}
    caller.schema()
    with transaction.atomic(caller.alias):
        Queue.objects.update_or_create(name=name, defaults={**fields, "pause_reason": reason})
        entry = journal.record("pause", by, queue=name, reason=reason)
    send_about(f"queue {name}", signals.queue_paused, queue=name, reason=reason, by=by)
    return entry


def resume_on_record(queue: str, by: str) -> "Activity | None":
    from djbus.models import Queue

    name, by, caller = _name(queue, "resume"), _text(by, _LONGEST_BY), Caller()
    caller.schema()
    with transaction.atomic(caller.alias):
        paused = Queue.objects.filter(name=name, paused_at__isnull=False)
        lasting = paused.filter(Q(paused_until=None) | Q(paused_until__gt=Now()))
        # The end of the pause stays, so that the wait during it is not blamed on the workers.
        if not lasting.update(paused_at=None, paused_until=Now(), paused_by="", pause_reason=""):
            return None
        entry = journal.record("resume", by, queue=name)
        hints.send_on_commit(caller, hints.Hints(vague=True))
    send_about(f"queue {name}", signals.queue_resumed, queue=name, by=by)
    return entry


def delete(queue: str, by: str) -> "Activity":
    """Forget an empty queue, and any pause of it. It is back as soon as a job names it."""
    from djbus.models import Gauge, Job, Queue

    name = _name(queue, "delete")
    with transaction.atomic(Caller().alias):
        if Job.objects.filter(queue=name).exists():
            raise WrongState(f"The queue {name!r} still has waiting or running jobs.")
        Queue.objects.filter(name=name).delete()
        Gauge.objects.filter(name=name).delete()
        return journal.record("delete_queue", by, queue=name)


def _name(queue: object, operation: str) -> str:
    try:
        return values.name(queue)
    except ValueError as error:
        raise InvalidOption(f"The queue of {operation}() {error}.") from None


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
