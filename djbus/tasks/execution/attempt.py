"""The stages of one run of a job, from its arguments to its report."""

import inspect
from collections.abc import Callable, Coroutine
from time import monotonic
from typing import Any, NamedTuple, Protocol

from asgiref.sync import async_to_sync

from djbus import compat, conf
from djbus.exceptions import Snooze, StoppedOnRequest, UnknownTask
from djbus.store.claims import Claim
from djbus.store.outcomes import Setback, Success
from djbus.tasks import registry, results
from djbus.tasks.definition import OwnTask, adopt
from djbus.tasks.execution import reports, retry_policy
from djbus.tasks.execution.reports import Report
from djbus.tasks.execution.retry_policy import Span
from djbus.tasks.reporting import job_signals
from djbus.tasks.serialization import codec, overrides, payloads

# This is several times quicker than a named tuple's own constructor.
_make = tuple.__new__


class Final(BaseException):
    """Raised to roll back the task's transaction and end the run with a given report.

    It is no Exception, so that middleware does not mistake it for the task's error.
    """

    def __init__(self, report: Report) -> None:
        self.report = report


class JobSlot(Protocol):
    """Where a worker runs a task's function, so that it can interrupt it."""

    def call(
        self,
        claim: Claim,
        timeout: float | None,
        function: Callable[..., Any],
        args: Any,
        kwargs: Any,
    ) -> Any: ...

    def call_async(
        self, claim: Claim, timeout: float | None, work: Coroutine[Any, Any, Any]
    ) -> Any: ...


class ResolvedTask(NamedTuple):
    """What is the same for every run of a task with the same options."""

    task: OwnTask
    is_async: bool
    signature_error: Callable[..., str | None] | None
    timeout: float | None


def resolve(path: str, changes: str | None) -> ResolvedTask:
    task = adopt(overrides.apply(registry.resolve(path), changes))
    signature_error = task.parameters.signature_error if task.is_typed else None
    timeout = task.timeout or conf.current().timeout
    return ResolvedTask(task, inspect.iscoroutinefunction(task.func), signature_error, timeout)


class Run(NamedTuple):
    claim: Claim
    started: int
    has_receivers: bool
    resolved: ResolvedTask
    args: Any
    kwargs: Any


def since(claim: Claim) -> int:
    """The microseconds since the job was claimed."""
    return int((monotonic() - claim.receipt.received) * 1e6)


def prepare(claim: Claim, resolved: ResolvedTask, started: int) -> Run:
    args, kwargs = codec.decode(claim.payload)
    if resolved.signature_error and (
        signature_error := resolved.signature_error(len(args), *kwargs)
    ):
        raise UnknownTask(f"{claim.task} does not take the job's arguments: {signature_error}.")
    has_receivers = job_signals.runs_have_receivers()
    if has_receivers or resolved.task.takes_context:
        result = results.of_record(results.record_of(claim, started))
        job_signals.send(compat.task_signals.task_started, result)
        if resolved.task.takes_context:
            args = [compat.TaskContext(task_result=result), *args]
        has_receivers = True
    return _make(Run, (claim, started, has_receivers, resolved, args, kwargs))


def call(run: Run, slot: JobSlot | None) -> Any:
    claim, _, _, resolved, args, kwargs = run
    function = resolved.task.func
    if slot is None:
        return (async_to_sync(function) if resolved.is_async else function)(*args, **kwargs)
    if resolved.is_async:
        return slot.call_async(claim, resolved.timeout, function(*args, **kwargs))
    return slot.call(claim, resolved.timeout, function, args, kwargs)


def succeed(run: Run, value: object) -> Report:
    claim, started, has_receivers, resolved, _, _ = run
    try:
        text = None if value is None else payloads.pack_result(resolved.task, value)
    except Exception as error:  # noqa: BLE001
        # The work is done, so running it again would be wrong whatever went wrong here.
        setback = retry_policy.death(claim, Span(started, since(claim)), error, "unstorable_result")
        raise Final(Report(claim, setback, error, has_receivers=True)) from None
    success = _make(Success, (claim.id, claim.number, started, since(claim), text))
    return _make(Report, (claim, success, None, has_receivers, None))


def fail(claim: Claim, started: int, error: BaseException, task: OwnTask | None) -> Report:
    """`task` is None if the job never got as far as its task."""
    if isinstance(error, Final):
        return error.report
    span = Span(started, since(claim))
    if task is None and isinstance(error, UnknownTask):
        setback = retry_policy.after_unknown_task(claim, error)
    elif isinstance(error, Snooze):
        setback = Setback(claim.id, claim.number, "snoozed", error.delay, *span)
    elif isinstance(error, StoppedOnRequest):
        setback = Setback(claim.id, claim.number, "cancelled", 0, *span)
    else:
        setback = retry_policy.after_error(claim, span, error, task)
    return Report(claim, setback, error, reports.has_receivers(setback, error))
