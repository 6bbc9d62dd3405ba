"""One attempt at a job: its arguments, and the outcome that its return value or error becomes."""

from collections.abc import Callable
from time import monotonic
from typing import Any, NamedTuple

from djbus import compat
from djbus.exceptions import (
    Abort,
    JobTimeout,
    Retry,
    Snooze,
    StoppedOnRequest,
    UnknownTask,
    UnknownType,
)
from djbus.store.claims import Claim
from djbus.store.outcomes import Setback, Success
from djbus.tasks import results
from djbus.tasks.definition import OwnTask
from djbus.tasks.execution import blame, reports, retry_policy, subprocesses, suspension
from djbus.tasks.execution.progress import progress
from djbus.tasks.execution.reports import Report
from djbus.tasks.execution.retry_policy import Span
from djbus.tasks.execution.slot import Slot, call
from djbus.tasks.execution.suspension import stretches
from djbus.tasks.reporting import job_signals
from djbus.tasks.serialization import codec, objects, payloads
from djbus.tasks.serialization.tags import TAG

# This is several times quicker than a named tuple's own constructor.
_make = tuple.__new__
_MOST_FREE_RUNS = 100


class Final(BaseException):
    """Raised to roll back the task's transaction and end the run with a given report.

    It is no Exception, so that middleware does not mistake it for the task's error.
    """

    def __init__(self, report: Report) -> None:
        self.report = report


class ResolvedTask(NamedTuple):
    """What is the same for every run of a task with the same options."""

    task: OwnTask
    is_async: bool
    signature_error: Callable[..., str | None] | None
    timeout: float | None
    is_chunked: bool
    # Whether a plain `Attempt` cannot run it.
    is_special: bool


class Attempt:
    """One attempt, and how far it has got."""

    __slots__ = (
        "claim",
        "has_objects",
        "has_receivers",
        "resolved",
        "slot",
        "started",
        "task",
        "was_called",
    )

    def __init__(self, claim: Claim, slot: Slot) -> None:
        self.claim = claim
        self.slot = slot
        self.started = since(claim)
        self.resolved: ResolvedTask | None = None
        # Unlike `resolved`, this is set before the arguments are loaded, which may fail.
        self.task: OwnTask | None = None
        self.has_objects = self.has_receivers = self.was_called = False

    def prepare(self, resolved: ResolvedTask) -> tuple[Any, Any]:
        """Start the clock, send `task_started`, and give the arguments for the task's function."""
        claim, self.task = self.claim, resolved.task
        args, kwargs = codec.outline(claim.payload)
        self.has_objects = TAG in claim.payload and objects.has_any(claim.payload)
        if resolved.signature_error and (mismatch := resolved.signature_error(len(args), *kwargs)):
            raise UnknownTask(f"{claim.task} does not take the job's arguments: {mismatch}.")
        self.resolved = resolved
        if resolved.timeout is not None:
            self.slot.limit(resolved.timeout)
        has_receivers = job_signals.runs_have_receivers()
        if has_receivers or resolved.task.takes_context:
            result = self.announce_start(claim, has_receivers=has_receivers)
            if resolved.task.takes_context:
                args = [compat.TaskContext(task_result=result), *args]
        return args, kwargs

    def load(self, args: Any) -> tuple[Any, Any]:
        """Give the arguments with their objects built, once middleware has chosen the tenant."""
        payload = self.claim.payload
        given, kwargs = call(self.slot, self.claim, objects.load, (payload, self._fetch([payload])))
        # A task that takes a context has that ahead of the stored arguments.
        return [*args[: len(args) - len(given)], *given], kwargs

    def _fetch(self, texts: list[str]) -> Any:
        with blame.own_queries():
            return call(self.slot, self.claim, objects.fetch, (texts,))

    def announce_start(self, job: Claim, *, has_receivers: bool) -> results.Result:
        self.has_receivers = True
        result = results.of_record(results.record_of(job, self.started))
        sent = (compat.task_signals.task_started, result)
        if has_receivers:
            call(self.slot, self.claim, job_signals.send, sent)
        else:
            job_signals.send(*sent)
        return result

    def call(self, resolved: ResolvedTask, args: Any, kwargs: Any) -> Report:
        if self.has_objects:
            args, kwargs = self.load(args)
        self.was_called = True
        value = call(self.slot, self.claim, resolved.task.func, args, kwargs, resolved.is_async)
        return self.succeed(resolved, value)

    def succeed(self, resolved: ResolvedTask, value: object) -> Report:
        claim, started = self.claim, self.started
        if stretches:
            suspension.raise_if_swallowed(claim)
        try:
            text = None if value is None else payloads.pack_result(resolved.task, value)
        except Exception as error:  # noqa: BLE001
            # The work is done, so running it again would be wrong whatever went wrong here.
            span = Span(started, since(claim))
            setback = retry_policy.death(claim, span, error, "unstorable_result")
            raise Final(Report(claim, setback, error, has_receivers=True)) from None
        success = _make(Success, (claim.id, claim.number, started, since(claim), text, None))
        return _make(Report, (claim, success, None, self.has_receivers, None))

    def fail(self, error: BaseException) -> Report:
        if isinstance(error, Final):
            return error.report
        claim, task = suspension.as_now(self.claim), self.task
        span = Span(self.started, since(claim))
        may_rerun = not self.was_called or (task is not None and task.on_interrupt != "dead")
        if isinstance(error, UnknownTask if self.resolved is None else UnknownType):
            setback = retry_policy.after_unknown_task(claim, error)
        elif suspended := suspension.among(error):
            setback = Setback(claim.id, claim.number, "suspended", suspended.delay, *span)
            setback = setback._replace(step=suspended.step, step_name=suspended.name)
        elif isinstance(error, Snooze):
            setback = Setback(claim.id, claim.number, "snoozed", error.delay, *span)
        elif isinstance(error, StoppedOnRequest):
            setback = Setback(claim.id, claim.number, "cancelled", 0, *span)
        elif may_rerun and self._is_outage(error):
            started = self.started if self.was_called else None
            setback = retry_policy.after_outage(claim, error, started)
        elif may_rerun and (spared := _after_failed_query(claim, error, self.started)):
            setback = spared
        elif not isinstance(error, Abort | JobTimeout) and subprocesses.was_cut_off(claim, error):
            error = retry_policy.cut_off_error(error)
            setback = retry_policy.after_cut_off(claim, span, error, may_rerun=may_rerun)
            return Report(claim, setback, error, has_receivers=True)
        else:
            setback = retry_policy.after_error(claim, span, error, task)
            setback = suspension.naming_row(claim, setback)
        return Report(claim, setback, error, reports.has_receivers(setback, error))

    def committed(self, report: Report) -> Report:
        """The report of an atomic task whose transaction has completed its job."""
        return report._replace(settled=True)

    def fenced(self, report: Report) -> Report:
        """The report of an atomic task whose job was taken from this process."""
        return report._replace(settled=False)

    def close(self, report: Report, trace_id: str | None, *, verbose: bool) -> None:
        progress.forget(str(report.claim.id))
        subprocesses.parents.discard(report.claim.id)
        suspension.end(report.claim)
        if verbose or report.error is not None:
            reports.log(report, trace_id)

    def _is_outage(self, error: BaseException) -> bool:
        if not self.was_called:
            return blame.is_own_trouble(error) or blame.is_outage(error)
        # A task that loses its connection at every run, as to a pooler's limit, is at fault.
        in_vain = self.claim.number - self.claim.attempt
        return blame.is_own_trouble(error) and in_vain < _MOST_FREE_RUNS


def since(claim: Claim) -> int:
    """The microseconds since the job was claimed."""
    return int((monotonic() - claim.receipt.received) * 1e6)


def _after_failed_query(claim: Claim, error: BaseException, started: int) -> Setback | None:
    """A task that raises `Abort` or `Retry` has said what is to happen."""
    if isinstance(error, Abort | Retry | JobTimeout) or not (cause := blame.outage_behind(error)):
        return None
    return retry_policy.after_failed_query(claim, error, cause, started)
