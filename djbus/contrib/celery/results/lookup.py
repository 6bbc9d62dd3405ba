"""A task's state and result, from its newest job and from what was stored under its id."""

from collections.abc import Iterable
from typing import Any

from billiard.exceptions import WorkerLostError
from celery import states
from celery.exceptions import NotRegistered, TaskRevokedError, TimeLimitExceeded

from djbus.contrib.celery.messages import Message
from djbus.db.caller import Caller
from djbus.exceptions import JobTimeout, UnknownTask, WorkerLost
from djbus.models import FailedEvent
from djbus.store import values
from djbus.tasks.serialization import codec
from djbus.tasks.serialization.errors import class_path

Meta = dict[str, Any]

PREFIX = "task "
# A stored state has this key if it was stored as its job ended, or since.
FINAL = "djbus_final"
_CELERY_ERRORS = {
    class_path(WorkerLost): WorkerLostError,
    class_path(JobTimeout): TimeLimitExceeded,
    class_path(UnknownTask): NotRegistered,
}


def find(task_ids: Iterable[object]) -> list[values.Named]:
    return values.find(Caller(), map(str, task_ids), PREFIX)


def new_meta(task_id: str, state: str = states.PENDING, result: Any = None, **more: Any) -> Meta:
    blank: Meta = {"traceback": None, "children": [], "date_done": None}
    return {"task_id": task_id, "status": state, "result": result, **blank, **more}


def meta_of(backend: Any, found: values.Named) -> Meta:
    meta = new_meta(found.name)
    if found.value is not None and found.value_of in (None, found.job):
        stored = backend.decode_result(bytes(found.value))
        is_final = stored.pop(FINAL, False)
        is_ready = stored["status"] in states.READY_STATES
        if not (is_final or is_ready):
            meta = stored
        elif not found.is_stale and (is_final or found.state != "succeeded"):
            return dict(stored)
    if found.job is None or found.finished_at is None or _ignores_result(found.facts):
        return meta

    ended = new_meta(found.name, date_done=found.finished_at.isoformat())
    if found.state == "succeeded":
        value = found.result and codec.decode(found.result)
        return ended | {"status": states.SUCCESS, "result": value}
    # A job that is discarded as it waits for a retry was not ended by its last error.
    was_given_up = found.state == "discarded" and meta["status"] != states.RETRY
    if (found.state == "dead" or was_given_up) and (failure := last_failure(backend, found.job)):
        return ended | {"status": states.FAILURE, "result": failure[0], "traceback": failure[1]}
    reason = "expired" if found.state == "expired" else "revoked"
    return ended | {"status": states.REVOKED, "result": TaskRevokedError(reason)}


def last_failure(backend: Any, job: int) -> tuple[BaseException, str] | None:
    """The job's last error as Celery's worker would give it, and its traceback."""
    if not (failure := FailedEvent.objects.filter(job_id=job).order_by("claim").last()):
        return None
    if kind := _CELERY_ERRORS.get(failure.error_class):
        return kind(failure.message), failure.traceback
    module, _, name = failure.error_class.rpartition(".")
    described = {"exc_module": module, "exc_type": name, "exc_message": [failure.message]}
    return backend.exception_to_python(described), failure.traceback


def _ignores_result(facts: str | None) -> bool:
    message = Message.of(facts)
    return bool(message and message.headers.get("ignore_result"))
