"""Runs one claim: in a worker's thread, in a process of its own, or in a test."""

import inspect
import logging
from collections.abc import Callable, Generator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache
from time import monotonic, sleep
from typing import Any, NamedTuple

from djbus import compat, conf
from djbus.exceptions import Abort, BusError, JobTimeout, Snooze, StoppedOnRequest, UnknownTask
from djbus.store import facts
from djbus.store.claims import Claim
from djbus.store.outcomes import Setback, Success
from djbus.tasks import middleware, registry, results
from djbus.tasks.definition import OwnTask, adopt
from djbus.tasks.execution import atomic, blame, reports, retry_policy, suspension
from djbus.tasks.execution.current_job import job_class, running, stop_flags
from djbus.tasks.execution.progress import progress
from djbus.tasks.execution.reports import Report
from djbus.tasks.execution.retry_policy import Span
from djbus.tasks.execution.slot import Slot, Unlimited, call, entered
from djbus.tasks.execution.suspension import stretches
from djbus.tasks.hooks import Hook
from djbus.tasks.reporting import job_log, job_signals, tracing
from djbus.tasks.serialization import codec, overrides, payloads
from djbus.tasks.serialization.facts import Facts

logger = logging.getLogger("djbus")

# It is given a job's id and origin, and raises UnknownTask if this process must not run the job.
origin_guard: Hook[Callable[[int, Mapping[str, Any]], None]] = Hook()
# This is several times quicker than a named tuple's own constructor.
_make = tuple.__new__
_UNLIMITED = Unlimited()
# A task's own timeout is unknown until its module is imported. This holds where no other does.
_LONGEST_IMPORT = 300.0
# A signal to a whole group of processes may reach a subprocess this long before its worker.
_SIGNAL_LAG = 0.5
_MOST_FREE_RUNS = 100


class _Final(BaseException):
    """Raised to roll back the task's transaction and end the run with a given report.

    It is no Exception, so that middleware does not mistake it for the task's error.
    """

    def __init__(self, report: Report) -> None:
        self.report = report


class _ResolvedTask(NamedTuple):
    """What is the same for every run of a task with the same options."""

    task: OwnTask
    is_async: bool
    signature_error: Callable[..., str | None] | None
    timeout: float | None


class _Run:
    """One attempt, and how far it has got."""

    __slots__ = ("claim", "has_receivers", "resolved", "slot", "started", "was_called")

    def __init__(self, claim: Claim, slot: Slot) -> None:
        self.claim = claim
        self.slot = slot
        self.started = _since(claim)
        self.resolved: _ResolvedTask | None = None
        self.has_receivers = self.was_called = False


class Executor:
    """`idle_limit` bounds an atomic task's pause between completion and commit; 0 is no bound.

    Turn `must_commit` off to run atomic tasks inside a transaction of the caller's.
    """

    def __init__(self, idle_limit: float, *, must_commit: bool = True) -> None:
        self._idle_limit, self._must_commit = idle_limit, must_commit
        self._wrappers = middleware.current().around_run
        self._resolve_cached = lru_cache(maxsize=1024)(_resolve_task)
        self._imported: set[str] = set()
        self._verbose = logger.isEnabledFor(logging.DEBUG)

    def run(self, claim: Claim, slot: Slot = _UNLIMITED) -> Report:
        """Run the job. It never raises: whatever the task does becomes an outcome."""
        run, token = _Run(claim, slot), running.set(claim)
        span = tracing.processing(claim) if tracing.finder.current else None
        try:
            resolved = self._resolve(claim, slot)
            args, kwargs = _prepare(run, resolved)
            if self._wrappers or resolved.task.atomic:
                report = self._wrapped(run, resolved, args, kwargs)
            else:
                report = _call_task(run, resolved, args, kwargs)
        except BaseException as error:  # noqa: BLE001
            report = _fail(run, error)
        running.reset(token)
        if span or self._verbose or report.error is not None or progress.by_job or stretches:
            self._close(report, span)
        slot.release()
        return report

    def is_async(self, claim: Claim, slot: Slot) -> bool | None:
        """Whether the job's task is async, or None if this code cannot run the job."""
        try:
            return self._resolve(claim, slot).is_async
        except BaseException:  # noqa: BLE001
            return None
        finally:
            slot.limit(None)

    def may_query(self, claim: Claim) -> bool:
        """Whether `steps` runs middleware, receivers or the guard of a deploy job."""
        is_guarded = '"deploy"' in (claim.overrides or "")
        return is_guarded or bool(self._wrappers) or job_signals.runs_have_receivers()

    def steps(self, claim: Claim, slot: Slot) -> Generator[Any, Any, Report]:
        """`run`, for an event loop: it yields the task's coroutine, and gets its value."""
        run = _Run(claim, slot)
        running.set(claim)
        span = tracing.processing(claim) if tracing.finder.current else None
        try:
            resolved, value = self._resolve(claim, slot), None
            args, kwargs = _prepare(run, resolved)
            with self._middleware(run):
                run.was_called = True
                value = yield resolved.task.func(*args, **kwargs)
            report = _succeed(run, resolved, value)
        except BaseException as error:  # noqa: BLE001
            report = _fail(run, error)
        self._close(report, span)
        slot.release()
        return report

    def _resolve(self, claim: Claim, slot: Slot) -> _ResolvedTask:
        if claim.task not in self._imported:
            self._import(claim, slot)
        if claim.overrides is None and claim.facts is None:
            return self._resolve_cached(claim.task, None)
        options, found = facts.separate(claim.overrides, claim.facts)
        if "deploy" in found.get("origin", ()) and (guard := origin_guard.current):
            guard(claim.id, Facts.of(claim).origin)
        return self._resolve_cached(claim.task, options)

    def _import(self, claim: Claim, slot: Slot) -> None:
        """The import has a deadline of its own, so that a process's first job loses no time."""
        options, _ = facts.separate(claim.overrides, claim.facts)
        timeout = codec.decode(options).get("timeout") if options else None
        slot.limit(timeout or conf.current().timeout or _LONGEST_IMPORT)
        # `_resolve` raises this again, unless it finds that the job is for other code anyway.
        with suppress(UnknownTask):
            call(slot, claim, registry.load, (claim.task,))
            self._imported.add(claim.task)
        slot.limit(None)

    def _middleware(self, run: _Run) -> AbstractContextManager[None]:
        if not self._wrappers:
            return nullcontext()
        job = job_class.require()(run.claim)
        return entered(run.slot, run.claim, (wrapper(job) for wrapper in self._wrappers))

    def _close(self, report: Report, span: tracing.Processing | None) -> None:
        progress.forget(str(report.claim.id))
        suspension.end(report.claim)
        if self._verbose or report.error is not None:
            reports.log(report, span.trace_id if span else None)
        if span:
            span.end(report.outcome)

    def _wrapped(self, run: _Run, resolved: _ResolvedTask, args: Any, kwargs: Any) -> Report:
        transaction = atomic.Transaction(run.claim, run.slot, self._idle_limit)
        done: list[Report] = []
        is_complete = False

        def work() -> Any:
            done.append(_call_task(run, resolved, args, kwargs))
            return done[0].outcome

        try:
            with self._middleware(run):
                if not resolved.task.atomic:
                    return _call_task(run, resolved, args, kwargs)
                transaction.run(work)
                is_complete = True
        except atomic.Fenced:
            return done[0]._replace(settled=False)
        except BaseException as error:
            if not transaction.is_committed:
                raise
            message = "Job %s committed, but what ran after the commit failed."
            extra = job_log.facts(run.claim)
            job_log.write(logging.ERROR, message, run.claim.id, exc_info=error, extra=extra)
        if transaction.is_committed:
            return done[0]._replace(settled=True)
        if not is_complete:
            # Middleware swallowed the error.
            return _succeed(run, resolved, None)
        if self._must_commit:
            raise BusError(
                "The transaction of this atomic task never committed. Either middleware holds a "
                "transaction of its own around it, or AUTOCOMMIT is off for djbus's database."
            )
        return done[0]._replace(settled=True)


def _resolve_task(path: str, changes: str | None) -> _ResolvedTask:
    task = adopt(overrides.apply(registry.resolve(path), changes))
    signature_error = task.parameters.signature_error if task.is_typed else None
    timeout = task.timeout or conf.current().timeout
    return _ResolvedTask(task, inspect.iscoroutinefunction(task.func), signature_error, timeout)


def task_of(claim: Claim) -> OwnTask:
    """A running job's task, with the options of that job."""
    options, _ = facts.separate(claim.overrides, claim.facts)
    return adopt(overrides.apply(registry.resolve(claim.task), options))


def _since(claim: Claim) -> int:
    """The microseconds since the job was claimed."""
    return int((monotonic() - claim.receipt.received) * 1e6)


def _prepare(run: _Run, resolved: _ResolvedTask) -> tuple[Any, Any]:
    """Start the clock, send `task_started`, and give the arguments for the task's function."""
    claim = run.claim
    args, kwargs = codec.decode(claim.payload)
    if resolved.signature_error and (mismatch := resolved.signature_error(len(args), *kwargs)):
        raise UnknownTask(f"{claim.task} does not take the job's arguments: {mismatch}.")
    run.resolved = resolved
    if resolved.timeout is not None:
        run.slot.limit(resolved.timeout)
    has_receivers = job_signals.runs_have_receivers()
    if has_receivers or resolved.task.takes_context:
        run.has_receivers = True
        result = results.of_record(results.record_of(claim, run.started))
        if has_receivers:
            call(run.slot, claim, job_signals.send, (compat.task_signals.task_started, result))
        else:
            job_signals.send(compat.task_signals.task_started, result)
        if resolved.task.takes_context:
            args = [compat.TaskContext(task_result=result), *args]
    return args, kwargs


def _call_task(run: _Run, resolved: _ResolvedTask, args: Any, kwargs: Any) -> Report:
    run.was_called = True
    value = call(run.slot, run.claim, resolved.task.func, args, kwargs, resolved.is_async)
    return _succeed(run, resolved, value)


def _succeed(run: _Run, resolved: _ResolvedTask, value: object) -> Report:
    claim, started = run.claim, run.started
    if stretches:
        suspension.raise_if_swallowed(claim)
    try:
        text = None if value is None else payloads.pack_result(resolved.task, value)
    except Exception as error:  # noqa: BLE001
        # The work is done, so running it again would be wrong whatever went wrong here.
        setback = retry_policy.death(
            claim, Span(started, _since(claim)), error, "unstorable_result"
        )
        raise _Final(Report(claim, setback, error, has_receivers=True)) from None
    success = _make(Success, (claim.id, claim.number, started, _since(claim), text))
    return _make(Report, (claim, success, None, run.has_receivers, None))


def _fail(run: _Run, error: BaseException) -> Report:
    if isinstance(error, _Final):
        return error.report
    claim, task = suspension.as_now(run.claim), run.resolved.task if run.resolved else None
    span = Span(run.started, _since(claim))
    may_rerun = not run.was_called or (task is not None and task.on_interrupt != "dead")
    if task is None and isinstance(error, UnknownTask):
        setback = retry_policy.after_unknown_task(claim, error)
    elif suspended := suspension.among(error):
        setback = Setback(claim.id, claim.number, "suspended", suspended.delay, *span)
        setback = setback._replace(step=suspended.step, step_name=suspended.name)
    elif isinstance(error, Snooze):
        setback = Setback(claim.id, claim.number, "snoozed", error.delay, *span)
    elif isinstance(error, StoppedOnRequest):
        setback = Setback(claim.id, claim.number, "cancelled", 0, *span)
    elif may_rerun and _is_outage(run, error):
        setback = retry_policy.after_outage(claim, error, run.started if run.was_called else None)
    elif _was_cut_off(error):
        error = retry_policy.cut_off_error(error)
        setback = retry_policy.after_cut_off(claim, span, error, may_rerun=may_rerun)
        return Report(claim, setback, error, has_receivers=True)
    else:
        setback = suspension.naming_row(claim, retry_policy.after_error(claim, span, error, task))
    return Report(claim, setback, error, reports.has_receivers(setback, error))


def _is_outage(run: _Run, error: BaseException) -> bool:
    if not run.was_called:
        return blame.is_own_trouble(error) or blame.is_outage(error)
    # A task that loses its connection at every run, as to a pooler's limit, is at fault after all.
    return blame.is_own_trouble(error) and run.claim.number - run.claim.attempt < _MOST_FREE_RUNS


def _was_cut_off(error: BaseException) -> bool:
    """Whether the signal that is stopping this worker ended a subprocess of the job too."""
    flags = stop_flags.current
    if flags is None or isinstance(error, Abort | JobTimeout) or not blame.lost_a_subprocess(error):
        return False
    give_up_at = monotonic() + _SIGNAL_LAG
    while not flags.stopping and monotonic() < give_up_at:
        sleep(_SIGNAL_LAG / 25)
    return bool(flags.stopping)
