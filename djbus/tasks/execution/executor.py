"""Runs one claim: in a worker's thread, in a process of its own, or in a test."""

import inspect
import logging
from collections.abc import Callable, Generator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache
from typing import Any

from djbus import conf
from djbus.exceptions import BusError, UnknownTask
from djbus.store import facts
from djbus.store.claims import Claim
from djbus.tasks import middleware, registry
from djbus.tasks.adoption import adopt
from djbus.tasks.definition import OwnTask
from djbus.tasks.execution import atomic, subprocesses
from djbus.tasks.execution.attempt import Attempt, Final, ResolvedTask
from djbus.tasks.execution.chunk_attempt import ChunkAttempt
from djbus.tasks.execution.current_job import job_class, running
from djbus.tasks.execution.progress import progress
from djbus.tasks.execution.reports import Report
from djbus.tasks.execution.slot import Slot, Unlimited, call, entered
from djbus.tasks.execution.splitting import FailedCalls
from djbus.tasks.execution.suspension import stretches
from djbus.tasks.hooks import Hook
from djbus.tasks.logs.recording import recorder
from djbus.tasks.reporting import job_log, job_signals, tracing
from djbus.tasks.serialization import codec, objects, overrides
from djbus.tasks.serialization.facts import Facts

logger = logging.getLogger("djbus")

# It is given a job's id and origin, and raises UnknownTask if this process must not run the job.
origin_guard: Hook[Callable[[int, Mapping[str, Any]], None]] = Hook()
_UNLIMITED = Unlimited()
# A task's own timeout is unknown until its module is imported. This holds where no other does.
_LONGEST_IMPORT = 300.0


class Executor:
    """`idle_limit` bounds an atomic task's pause between completion and commit; 0 is no bound.

    Turn `must_commit` off to run atomic tasks inside a transaction of the caller's.
    """

    def __init__(
        self,
        idle_limit: float,
        *,
        must_commit: bool = True,
        failed_calls: FailedCalls | None = None,
    ) -> None:
        self._failed_calls = failed_calls or FailedCalls()
        self._idle_limit, self._must_commit = idle_limit, must_commit
        self._wrappers = middleware.current().around_run
        self._resolve_cached = lru_cache(maxsize=1024)(_resolve_task)
        # A job's queue bears on its options only through `TASK_OPTIONS`.
        self._by_queue = bool(conf.current().task_options)
        self._imported: set[str] = set()
        self._verbose = logger.isEnabledFor(logging.DEBUG)
        self._keeps_logs = conf.current().logs is not None

    def run(self, claim: Claim, slot: Slot = _UNLIMITED) -> Report:
        """Run the job. It never raises: whatever the task does becomes an outcome."""
        run = (
            ChunkAttempt(claim, slot, self._failed_calls) if claim.members else Attempt(claim, slot)
        )
        token = running.set(claim)
        span = tracing.processing(claim) if tracing.finder.current else None
        log = None
        try:
            resolved = self._resolve(claim, slot)
            log = recorder.begin(claim) if self._keeps_logs else None
            if resolved.is_special or claim.members:
                run = self._as_declared(run, resolved)
            args, kwargs = run.prepare(resolved)
            if self._wrappers or resolved.task.atomic:
                report = self._wrapped(run, resolved, args, kwargs)
            else:
                report = run.call(resolved, args, kwargs)
        except BaseException as error:  # noqa: BLE001
            report = run.fail(error)
        if log:
            recorder.end(log)
        running.reset(token)
        has_leftovers = progress.by_job or stretches or subprocesses.parents
        if span or self._verbose or report.error is not None or has_leftovers:
            self._close(run, report, span)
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
        """Whether `steps` loads objects, or runs middleware, receivers or a deploy job's guard."""
        if any(objects.has_any(job.payload) for job in claim.members or (claim,)):
            return True
        is_guarded = '"deploy"' in (claim.overrides or "")
        return is_guarded or bool(self._wrappers) or job_signals.runs_have_receivers()

    def steps(self, claim: Claim, slot: Slot) -> Generator[Any, Any, Report]:
        """`run`, for an event loop: it yields the task's coroutine, and gets its value."""
        run = (
            ChunkAttempt(claim, slot, self._failed_calls) if claim.members else Attempt(claim, slot)
        )
        running.set(claim)
        span = tracing.processing(claim) if tracing.finder.current else None
        log = None
        try:
            resolved, value = self._resolve(claim, slot), None
            log = recorder.begin(claim) if self._keeps_logs else None
            if resolved.is_special or claim.members:
                run = self._as_declared(run, resolved)
            args, kwargs = run.prepare(resolved)
            with self._middleware(run):
                if run.has_objects:
                    args, kwargs = run.load(args)
                run.was_called = True
                value = yield resolved.task.func(*args, **kwargs)
            report = run.succeed(resolved, value)
        except BaseException as error:  # noqa: BLE001
            report = run.fail(error)
        if log:
            recorder.end(log)
        self._close(run, report, span)
        slot.release()
        return report

    def _resolve(self, claim: Claim, slot: Slot) -> ResolvedTask:
        if claim.task not in self._imported:
            self._import(claim, slot)
        queue = claim.queue if self._by_queue else None
        if claim.overrides is None and claim.facts is None:
            return self._resolve_cached(claim.task, None, queue)
        options, found = facts.separate(claim.overrides, claim.facts)
        if "deploy" in found.get("origin", ()) and (guard := origin_guard.current):
            guard(claim.id, Facts.of(claim).origin)
        return self._resolve_cached(claim.task, options, queue)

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

    def _middleware(self, run: Attempt) -> AbstractContextManager[None]:
        if not self._wrappers:
            return nullcontext()
        job = job_class.require()(running.get() or run.claim)
        return entered(run.slot, run.claim, (wrapper(job) for wrapper in self._wrappers))

    def _as_declared(self, run: Attempt, resolved: ResolvedTask) -> Attempt:
        """A task may have become chunked, or ceased to be, since its jobs were enqueued."""
        kind: type[Attempt] = resolved.task.attempt_class or Attempt
        if not isinstance(run, ChunkAttempt):
            if not resolved.is_chunked:
                return kind(run.claim, run.slot)
            return ChunkAttempt(run.claim, run.slot, self._failed_calls)
        if resolved.is_chunked:
            return run
        if len(run.claim.members or ()) > 1:
            raise Final(run.disband())
        running.set(alone := run.claim._replace(members=None))
        return kind(alone, run.slot)

    def _close(self, run: Attempt, report: Report, span: tracing.Processing | None) -> None:
        run.close(report, span.trace_id if span else None, verbose=self._verbose)
        if span:
            span.end(report.outcome)

    def _wrapped(self, run: Attempt, resolved: ResolvedTask, args: Any, kwargs: Any) -> Report:
        transaction = atomic.Transaction(run.claim, run.slot, self._idle_limit, resolved.timeout)
        done: list[Report] = []
        is_complete = False

        def work() -> Report:
            done.append(run.call(resolved, args, kwargs))
            return done[0]

        try:
            with self._middleware(run):
                if not resolved.task.atomic:
                    return run.call(resolved, args, kwargs)
                transaction.run(work)
                is_complete = True
                if done[0].settled and done[0].error:
                    # The attempt has committed its own failure, which middleware must see too.
                    raise done[0].error
        except atomic.Fenced:
            return run.fenced(done[0])
        except BaseException as error:
            if not (is_complete and error is done[0].error):
                if not transaction.is_committed:
                    raise
                message = "Job %s committed, but what ran after the commit failed."
                extra = job_log.facts(run.claim)
                job_log.write(logging.ERROR, message, run.claim.id, exc_info=error, extra=extra)
        if transaction.is_committed:
            return run.committed(done[0])
        if not is_complete:
            # Middleware swallowed the error.
            return run.succeed(resolved, None)
        if self._must_commit:
            raise BusError(
                "The transaction of this atomic task never committed. Either middleware holds a "
                "transaction of its own around it, or AUTOCOMMIT is off for djbus's database."
            )
        return run.committed(done[0])


def _resolve_task(path: str, changes: str | None, queue: str | None) -> ResolvedTask:
    task = adopt(overrides.apply(registry.resolve(path), changes), queue)
    signature_error = task.parameters.signature_error if task.is_typed else None
    timeout = task.timeout or conf.current().timeout
    is_async = inspect.iscoroutinefunction(task.func) and not task.attempt_class
    is_chunked = task.chunk is not None
    is_special = is_chunked or task.attempt_class is not None
    return ResolvedTask(task, is_async, signature_error, timeout, is_chunked, is_special)


def task_of(claim: Claim) -> OwnTask:
    """A running job's task, with the options of that job."""
    options, _ = facts.separate(claim.overrides, claim.facts)
    return adopt(overrides.apply(registry.resolve(claim.task), options), claim.queue)
