"""Runs one claim: in a worker's thread, in a process of its own, or in a test."""

import inspect
import logging
import os
from collections.abc import Callable, Coroutine, Generator, Mapping
from contextlib import ExitStack
from functools import lru_cache
from time import monotonic
from typing import Any, NamedTuple, NoReturn, Protocol

from asgiref.sync import async_to_sync
from django.db import transaction

from djbus import compat, conf
from djbus.db.caller import Caller
from djbus.exceptions import BusError, Snooze, StoppedOnRequest, UnknownTask
from djbus.store import facts, outcomes
from djbus.store.claims import Claim
from djbus.store.outcomes import Setback, Success
from djbus.tasks import middleware, registry, results
from djbus.tasks.definition import OwnTask, adopt
from djbus.tasks.execution import reports, retry_policy
from djbus.tasks.execution.current_job import CurrentJob, running
from djbus.tasks.execution.progress import progress
from djbus.tasks.execution.reports import Report
from djbus.tasks.execution.retry_policy import Span
from djbus.tasks.hooks import Hook
from djbus.tasks.reporting import job_signals, tracing
from djbus.tasks.serialization import codec, overrides, payloads
from djbus.tasks.serialization.facts import Facts

logger = logging.getLogger("djbus")

# It is given a job's origin, and raises UnknownTask if this process must not run the job.
origin_guard: Hook[Callable[[Mapping[str, Any]], None]] = Hook()
# This is several times quicker than a named tuple's own constructor.
_make = tuple.__new__
# This grows in the child of every fork, which is cheaper to check than the process id.
_forks: list[None] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks.append(None))


class _Final(BaseException):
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


class _ResolvedTask(NamedTuple):
    """What is the same for every run of a task with the same options."""

    task: OwnTask
    is_async: bool
    signature_error: Callable[..., str | None] | None
    timeout: float | None


class _Run(NamedTuple):
    claim: Claim
    started: int
    has_receivers: bool
    resolved: _ResolvedTask
    args: Any
    kwargs: Any


class Executor:
    """`idle_limit` bounds an atomic task's pause between completion and commit; 0 is no bound.

    Turn `must_commit` off to run atomic tasks inside a transaction of the caller's.
    """

    def __init__(self, idle_limit: float, *, must_commit: bool = True) -> None:
        self._idle_limit, self._must_commit = idle_limit, must_commit
        self._wrappers = middleware.current().around_run
        self._resolve_cached = lru_cache(maxsize=1024)(_resolve_task)
        self._verbose = logger.isEnabledFor(logging.DEBUG)

    def run(self, claim: Claim, slot: JobSlot | None = None) -> Report:
        """Run the job. It never raises: whatever the task does becomes an outcome."""
        started, task = _since(claim), None
        token, forks = running.set(claim), len(_forks)
        span = tracing.processing(claim) if tracing.finder.current else None
        try:
            run = _prepare(claim, self._resolve(claim), started)
            task = run.resolved.task
            is_wrapped = self._wrappers or task.atomic
            report = self._wrapped(run, slot) if is_wrapped else _succeed(run, _call(run, slot))
        except BaseException as error:  # noqa: BLE001
            report = _fail(claim, started, error, task)
        running.reset(token)
        if len(_forks) > forks:
            _end_fork(report.error)
        if span or self._verbose or report.error is not None or progress.by_job:
            self._close(report, span)
        return report

    def is_async(self, claim: Claim) -> bool | None:
        """Whether the job's task is async, or None if this code cannot run the job."""
        try:
            return self._resolve(claim).is_async
        except Exception:  # noqa: BLE001
            return None

    @property
    def runs_hooks(self) -> bool:
        """Whether the project's own code, other than the task, runs in `steps`."""
        return bool(self._wrappers) or job_signals.runs_have_receivers()

    def steps(self, claim: Claim) -> Generator[tuple[Any, float | None], Any, Report]:
        """`run`, for an event loop: it yields the coroutine and its timeout, and gets its value."""
        started, task = _since(claim), None
        running.set(claim)
        span = tracing.processing(claim) if tracing.finder.current else None
        try:
            run = _prepare(claim, self._resolve(claim), started)
            task, value = run.resolved.task, None
            with ExitStack() as stack:
                self._enter_middleware(stack, claim)
                value = yield task.func(*run.args, **run.kwargs), run.resolved.timeout
            report = _succeed(run, value)
        except BaseException as error:  # noqa: BLE001
            report = _fail(claim, started, error, task)
        self._close(report, span)
        return report

    def _resolve(self, claim: Claim) -> _ResolvedTask:
        if claim.overrides is None and claim.facts is None:
            return self._resolve_cached(claim.task, None)
        options, found = facts.separate(claim.overrides, claim.facts)
        if "origin" in found and (guard := origin_guard.current):
            guard(Facts.of(claim).origin)
        return self._resolve_cached(claim.task, options)

    def _enter_middleware(self, stack: ExitStack, claim: Claim) -> None:
        for wrapper in self._wrappers:
            stack.enter_context(wrapper(CurrentJob(claim)))

    def _close(self, report: Report, span: tracing.Processing | None) -> None:
        progress.forget(str(report.claim.id))
        if self._verbose or report.error is not None:
            reports.log(report, span.trace_id if span else None)
        if span:
            span.end(report.outcome)

    def _wrapped(self, run: _Run, slot: JobSlot | None) -> Report:
        claim, resolved, report = run.claim, run.resolved, None
        committed: list[bool] = []
        forks = len(_forks)
        try:
            with ExitStack() as stack:
                self._enter_middleware(stack, claim)
                if not resolved.task.atomic:
                    return _succeed(run, _call(run, slot))
                caller = Caller()
                with transaction.atomic(caller.alias):
                    caller.connection.on_commit(lambda: committed.append(True))
                    done = _succeed(run, _call(run, slot))
                    if len(_forks) > forks:
                        # A forked child must not complete its parent's job.
                        _end_fork(None)
                    assert isinstance(done.outcome, Success)
                    if not outcomes.complete(caller, done.outcome, self._idle_limit):
                        raise _Final(done._replace(settled=False))
                    report = done._replace(settled=True)
        except BaseException:
            if not committed:
                raise
            logger.exception("Job %s committed, but what ran after the commit failed.", claim.id)
        if report is None:
            # Middleware swallowed the task's error.
            return _succeed(run, None)
        if self._must_commit and not committed:
            raise BusError(
                "The transaction of this atomic task never committed. Either middleware holds a "
                "transaction of its own around it, or AUTOCOMMIT is off for djbus's database."
            )
        return report


def _resolve_task(path: str, changes: str | None) -> _ResolvedTask:
    task = adopt(overrides.apply(registry.resolve(path), changes))
    signature_error = task.parameters.signature_error if task.is_typed else None
    timeout = task.timeout or conf.current().timeout
    return _ResolvedTask(task, inspect.iscoroutinefunction(task.func), signature_error, timeout)


def _since(claim: Claim) -> int:
    """The microseconds since the job was claimed."""
    return int((monotonic() - claim.receipt.received) * 1e6)


def _prepare(claim: Claim, resolved: _ResolvedTask, started: int) -> _Run:
    args, kwargs = codec.decode(claim.payload)
    if resolved.signature_error and (mismatch := resolved.signature_error(len(args), *kwargs)):
        raise UnknownTask(f"{claim.task} does not take the job's arguments: {mismatch}.")
    has_receivers = job_signals.runs_have_receivers()
    if has_receivers or resolved.task.takes_context:
        result = results.of_record(results.record_of(claim, started))
        job_signals.send(compat.task_signals.task_started, result)
        if resolved.task.takes_context:
            args = [compat.TaskContext(task_result=result), *args]
        has_receivers = True
    return _make(_Run, (claim, started, has_receivers, resolved, args, kwargs))


def _call(run: _Run, slot: JobSlot | None) -> Any:
    claim, _, _, resolved, args, kwargs = run
    function = resolved.task.func
    if slot is None:
        return (async_to_sync(function) if resolved.is_async else function)(*args, **kwargs)
    if resolved.is_async:
        return slot.call_async(claim, resolved.timeout, function(*args, **kwargs))
    return slot.call(claim, resolved.timeout, function, args, kwargs)


def _succeed(run: _Run, value: object) -> Report:
    claim, started, has_receivers, resolved, _, _ = run
    try:
        text = None if value is None else payloads.pack_result(resolved.task, value)
    except Exception as error:  # noqa: BLE001
        # The work is done, so running it again would be wrong whatever went wrong here.
        setback = retry_policy.death(
            claim, Span(started, _since(claim)), error, "unstorable_result"
        )
        raise _Final(Report(claim, setback, error, has_receivers=True)) from None
    success = _make(Success, (claim.id, claim.number, started, _since(claim), text))
    return _make(Report, (claim, success, None, has_receivers, None))


def _fail(claim: Claim, started: int, error: BaseException, task: OwnTask | None) -> Report:
    """`task` is None if the job never got as far as its task."""
    if isinstance(error, _Final):
        return error.report
    span = Span(started, _since(claim))
    if task is None and isinstance(error, UnknownTask):
        setback = retry_policy.after_unknown_task(claim, error)
    elif isinstance(error, Snooze):
        setback = Setback(claim.id, claim.number, "snoozed", error.delay, *span)
    elif isinstance(error, StoppedOnRequest):
        setback = Setback(claim.id, claim.number, "cancelled", 0, *span)
    else:
        setback = retry_policy.after_error(claim, span, error, task)
    return Report(claim, setback, error, reports.has_receivers(setback, error))


def _end_fork(error: BaseException | None) -> NoReturn:
    """End a child that a task forked, or it would go on to run copies of the worker's jobs."""
    status = error.code if isinstance(error, SystemExit) else error
    os._exit(status if isinstance(status, int) else int(status is not None))
