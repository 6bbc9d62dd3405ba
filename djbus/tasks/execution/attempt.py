"""The stages of one run of a job, from its arguments to its report."""

from collections.abc import Callable, Coroutine
from time import monotonic
from typing import Any, NamedTuple, Protocol

from asgiref.sync import async_to_sync

from djbus import compat
from djbus.exceptions import Snooze, StoppedOnRequest, UnknownTask
from djbus.store.claims import Claim
from djbus.store.outcomes import Setback, Success
from djbus.tasks import results
from djbus.tasks.definition import AnyTask
from djbus.tasks.execution import reports, retry_policy
from djbus.tasks.execution.reports import Report
from djbus.tasks.execution.resolved_task import ResolvedTask
from djbus.tasks.execution.retry_policy import Span
from djbus.tasks.reporting import job_signals
from djbus.tasks.serialization import codec, payloads

# Several times quicker than a named tuple's own constructor.
_make = tuple.__new__


class Final(BaseException):
    """Leaves the task's transaction, rolling it back, with the report to give.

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


class Run(NamedTuple):
    claim: Claim
    started: int
    heard: bool
    recipe: ResolvedTask
    args: Any
    kwargs: Any


def since(claim: Claim) -> int:
    return int((monotonic() - claim.receipt.received) * 1e6)


def prepare(claim: Claim, recipe: ResolvedTask, started: int) -> Run:
    args, kwargs = codec.decode(claim.payload)
    if recipe.signature_error and (signature_error := recipe.signature_error(len(args), *kwargs)):
        raise UnknownTask(f"{claim.task} does not take the job's arguments: {signature_error}.")
    heard = job_signals.runs_are_heard()
    if heard or recipe.task.takes_context:
        result = results.of_record(results.record_of(claim, started))
        job_signals.send(compat.task_signals.task_started, result)
        if recipe.task.takes_context:
            args = [compat.TaskContext(task_result=result), *args]
        heard = True
    return _make(Run, (claim, started, heard, recipe, args, kwargs))


def call(run: Run, seat: JobSlot | None) -> Any:
    claim, _, _, recipe, args, kwargs = run
    function = recipe.task.func
    if seat is None:
        return (async_to_sync(function) if recipe.is_async else function)(*args, **kwargs)
    if recipe.is_async:
        return seat.call_async(claim, recipe.timeout, function(*args, **kwargs))
    return seat.call(claim, recipe.timeout, function, args, kwargs)


def succeed(run: Run, value: object) -> Report:
    claim, started, heard, recipe, _, _ = run
    try:
        text = None if value is None else payloads.pack_result(recipe.task, value)
    except Exception as error:  # noqa: BLE001
        # The work is done, so running it again would be wrong whatever went wrong here.
        setback = retry_policy.death(claim, Span(started, since(claim)), error, "unstorable_result")
        raise Final(Report(claim, setback, error, heard=True)) from None
    success = _make(Success, (claim.id, claim.number, started, since(claim), text))
    return _make(Report, (claim, success, None, heard, None))


def fail(claim: Claim, started: int, error: BaseException, task: AnyTask | None) -> Report:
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
    return Report(claim, setback, error, reports.is_heard(setback, error))
