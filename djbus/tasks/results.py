"""Django's TaskResult, from a job's row, at once or when the job has ended."""

import logging
import time
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, TypeVar, overload

from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from djbus import compat, private_apis
from djbus.conf import values
from djbus.db.caller import Caller
from djbus.exceptions import (
    BusError,
    InvalidOption,
    JobCancelled,
    JobDiscarded,
    JobExpired,
    JobNotFound,
    UnknownTask,
    WaitTimeout,
)
from djbus.store import positions, records, unkept
from djbus.store.claims import Claim
from djbus.tasks import ids, registry
from djbus.tasks.definition import AnyTask, OwnTask, placed, undeclared
from djbus.tasks.hooks import Hook
from djbus.tasks.options import Duration, read_option
from djbus.tasks.serialization import codec, overrides
from djbus.tasks.serialization.errors import class_path

P = ParamSpec("P")
R = TypeVar("R")

logger = logging.getLogger("djbus")
backend_class: Hook[type] = Hook(provider="djbus.tasks.backend")

if TYPE_CHECKING:
    _Base = compat.TaskResult[..., Any]
    _Plain = _Base
else:
    _Base, _Plain = compat.ResultBase, compat.TaskResult

_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
_STATE = (*(one.name for one in fields(_Base)), "_writer")

Status = compat.TaskResultStatus
DROPS = {"cancelled": JobCancelled, "discarded": JobDiscarded, "expired": JobExpired}
_STATUS = {
    "running": Status.RUNNING,
    "succeeded": Status.SUCCESSFUL,
    **dict.fromkeys(["dead", *DROPS], Status.FAILED),
}


def drop_error(outcome: str) -> Exception:
    what = "expired before it started" if outcome == "expired" else f"was {outcome}"
    return DROPS[outcome](f"The job {what}.")


class Result(_Base):
    # Only `with_writer` sets this slot.
    __slots__ = ("_writer",)
    duplicate = False

    def __getstate__(self) -> list[Any]:
        """Give the state of a dataclass, as earlier releases pickled it, and then the slot."""
        return [getattr(self, name, None) for name in _STATE]

    def __setstate__(self, state: list[Any]) -> None:
        for name, value in zip(_STATE, state, strict=False):
            object.__setattr__(self, name, value)

    def __post_init__(self) -> None:
        """The arguments come from stored JSON; normalising them again would lose their types."""

    def refresh(self) -> None:
        """Read the job again. A delivery is in PostgreSQL whichever backend `TASKS` names."""
        backend = self.task.get_backend()
        is_djbus = isinstance(backend, backend_class.require())
        stored = backend.get_result(self.id) if is_djbus else load(self.id)
        for name in compat.TASK_REFRESH_ATTRS:
            object.__setattr__(self, name, getattr(stored, name))

    async def arefresh(self) -> None:
        await sync_to_async(self.refresh)()


class Duplicate(Result):
    """The result of an existing job, given for a call that `Unique` deduplicated."""

    __slots__ = ()
    duplicate = True


class OfOtherBackend(_Plain):
    __slots__ = ()
    duplicate = False


def with_writer(result: Result) -> Result:
    """Note in the result of a `keep=0` job which transaction has yet to commit it."""
    if getattr(result.task, "keep", None) == 0:
        object.__setattr__(result, "_writer", unkept.uncommitted_writer(Caller(), int(result.id)))
    return result


def sender_for(result: "compat.TaskResult[..., Any] | None") -> type:
    """The sender of a signal: `Backend`, or the subclass that `TASKS` names for this job."""
    own = backend_class.require()
    try:
        backend = result and result.task.get_backend()
    except ImproperlyConfigured:
        return own
    return type(backend) if isinstance(backend, own) else own


def of_new_job(task: OwnTask, job_id: int, payload: str, enqueued_at: datetime) -> Result:
    args, kwargs = codec.decode(payload)
    result = Result(
        task=task.original,
        id=str(job_id),
        status=Status.READY,
        enqueued_at=_local(enqueued_at),
        started_at=None,
        last_attempted_at=None,
        finished_at=None,
        args=args,
        kwargs=kwargs,
        backend=task.backend,
        errors=[],
        worker_ids=[],
    )
    return with_writer(result)


def load(job: object) -> Result:
    try:
        number = ids.job_id(job)
        if record := records.find(Caller(), number):
            return with_writer(of_record(record))
        raise ids.not_found(number)
    except JobNotFound as error:
        raise compat.TaskResultDoesNotExist(str(error)) from None


@overload
def wait(job: "compat.TaskResult[P, R]", timeout: Duration = 30) -> "compat.TaskResult[P, R]": ...
@overload
def wait(job: str | int, timeout: Duration = 30) -> "compat.TaskResult[..., Any]": ...
def wait(job: ids.JobRef, timeout: Duration = 30) -> "compat.TaskResult[..., Any]":
    """Block until the job has ended, in success or not: `djbus.wait(result).return_value`."""
    seconds = read_option("The timeout of wait()", values.duration, timeout)
    if isinstance(job, compat.TaskResult) and not isinstance(job, Result):
        if job.is_finished:
            return job
        raise InvalidOption(f"wait() cannot follow a job of the backend {job.backend!r}.")
    number, caller = ids.job_id(job), Caller()
    if caller.in_transaction:
        raise BusError(
            "wait() cannot be used inside a transaction: no worker sees a job until that commits. "
            "Wait after the commit, or in a test use djbus.testing.drain()."
        )
    began = time.monotonic()
    while record := records.find(caller, number):
        if record.finished_at is not None:
            return of_record(record)
        waited = time.monotonic() - began
        if waited >= seconds:
            raise WaitTimeout(f"Job {number} is still {record.state} after {seconds:g} s.")
        time.sleep(min(max(waited / 10, 0.002), 0.25, seconds - waited))
    raise ids.not_found(number)


def record_of(claim: Claim, started: int) -> records.Record:
    """The running job as the store would show it, `started` microseconds after its claim."""
    past = claim.past
    start = claim.receipt.claimed_at + timedelta(microseconds=started)
    return records.Record(
        id=claim.id,
        state="running",
        task=claim.task,
        queue=claim.queue,
        priority=positions.priority_of(positions.lane_of(claim.position)),
        payload=claim.payload,
        overrides=claim.overrides,
        facts=claim.facts,
        redrives=past.redrives,
        enqueued_at=claim.enqueued_at,
        started_at=datetime.fromtimestamp(past.started_at, UTC) if past.started_at else start,
        last_started_at=start,
        finished_at=None,
        process=claim.receipt.process,
        result=None,
        failures=records.read_failures(past.failures),
    )


def of_record(record: records.Record) -> Result:
    """Every failure is an error; only attempts spent since the last redrive are `worker_ids`."""
    errors = [
        compat.TaskError(exception_class_path=failure.error_class, traceback=failure.traceback)
        for failure in record.failures
    ]
    workers = [f.process for f in record.failures if f.spent and f.redrives == record.redrives]
    if record.state in ("running", "succeeded") and record.process:
        workers.append(record.process)
    if record.state in DROPS:
        path = class_path(DROPS[record.state])
        text = f"{path}: {drop_error(record.state)}\n"
        errors.append(compat.TaskError(exception_class_path=path, traceback=text))
    last_start = record.last_started_at
    if last_start is None and record.failures:
        last_start = datetime.fromtimestamp(record.failures[-1].started_at, UTC)

    task = _task_of(record)
    args, kwargs = _arguments(record)
    result = Result(
        task=task,
        id=str(record.id),
        status=_STATUS.get(record.state, Status.READY),
        enqueued_at=_local(record.enqueued_at),
        started_at=_local(record.started_at),
        last_attempted_at=_local(last_start or record.started_at),
        finished_at=_local(record.finished_at),
        args=args,
        kwargs=kwargs,
        backend=task.backend,
        errors=errors,
        worker_ids=workers,
    )
    if record.result is not None:
        private_apis.set_return_value(result, codec.decode(record.result))
    return result


def _arguments(record: records.Record) -> tuple[list[Any], dict[str, Any]]:
    try:
        args, kwargs = codec.decode(record.payload)
        return list(args), dict(kwargs)
    except _UNREADABLE:
        logger.warning("The arguments of job %s cannot be read; giving their text.", record.id)
        return [record.payload], {}


def _task_of(record: records.Record) -> AnyTask:
    try:
        task = overrides.apply(registry.resolve(record.task), record.overrides)
    except (UnknownTask, *_UNREADABLE) as error:
        task = _missing_task(record.task, str(error))
    if (task.queue_name.strip(), task.priority) == (record.queue, record.priority):
        return task
    return placed(task, record.queue, record.priority)


def _missing_task(path: str, why: str) -> AnyTask:
    """Stands in for a task that this code does not have, so that its job can still be viewed."""

    def missing(*args: Any, **kwargs: Any) -> NoReturn:
        raise UnknownTask(why)

    missing.__module__, _, missing.__qualname__ = path.rpartition(".")
    missing.__name__ = missing.__qualname__
    return undeclared(compat.TaskBase, func=missing)


def _local(moment: datetime | None) -> datetime | None:
    """As Django would read it: in UTC, or naive in TIME_ZONE where USE_TZ is off."""
    if moment is None or timezone.is_naive(moment):
        return moment
    if settings.USE_TZ:
        return moment.astimezone(UTC)
    return timezone.make_naive(moment, timezone.get_default_timezone())
