"""Runs one claim: in a worker's thread, in a process of its own, or in a test."""

import logging
import os
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, NoReturn

from django.db import transaction

from djbus.db.caller import Caller
from djbus.exceptions import BusError
from djbus.store import facts, outcomes
from djbus.store.claims import Claim
from djbus.store.outcomes import Success
from djbus.tasks import middleware
from djbus.tasks.execution import attempt, reports
from djbus.tasks.execution.attempt import JobSlot
from djbus.tasks.execution.current_job import CurrentJob, running
from djbus.tasks.execution.progress import progress
from djbus.tasks.execution.reports import Report
from djbus.tasks.hooks import Hook
from djbus.tasks.reporting import job_signals, tracing
from djbus.tasks.serialization.facts import Facts

logger = logging.getLogger("djbus")

# It is given a job's origin, and raises UnknownTask if this process must not run the job.
origin_guard: Hook[Callable[[Mapping[str, Any]], None]] = Hook()
# This grows in the child of every fork, which is cheaper to check than the process id.
_forks: list[None] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks.append(None))


class Executor:
    """`idle_limit` bounds an atomic task's pause between completion and commit; 0 is no bound.

    Turn `must_commit` off to run atomic tasks inside a transaction of the caller's.
    """

    def __init__(self, idle_limit: float, *, must_commit: bool = True) -> None:
        self._idle_limit, self._must_commit = idle_limit, must_commit
        self._wrappers = middleware.current().around_run
        self._resolve_cached = lru_cache(maxsize=1024)(attempt.resolve)
        self._verbose = logger.isEnabledFor(logging.DEBUG)

    def run(self, claim: Claim, slot: JobSlot | None = None) -> Report:
        """Run the job. It never raises: whatever the task does becomes an outcome."""
        started, task = attempt.since(claim), None
        token, forks = running.set(claim), len(_forks)
        span = tracing.processing(claim) if tracing.finder.current else None
        try:
            run = attempt.prepare(claim, self._resolve(claim), started)
            task = run.resolved.task
            is_wrapped = self._wrappers or run.resolved.task.atomic
            report = (
                self._wrapped(run, slot)
                if is_wrapped
                else attempt.succeed(run, attempt.call(run, slot))
            )
        except BaseException as error:  # noqa: BLE001
            report = attempt.fail(claim, started, error, task)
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
        started, task = attempt.since(claim), None
        running.set(claim)
        span = tracing.processing(claim) if tracing.finder.current else None
        try:
            run = attempt.prepare(claim, self._resolve(claim), started)
            task, value = run.resolved.task, None
            with ExitStack() as stack:
                self._enter_middleware(stack, claim)
                value = yield task.func(*run.args, **run.kwargs), run.resolved.timeout
            report = attempt.succeed(run, value)
        except BaseException as error:  # noqa: BLE001
            report = attempt.fail(claim, started, error, task)
        self._close(report, span)
        return report

    def _resolve(self, claim: Claim) -> attempt.ResolvedTask:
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

    def _wrapped(self, run: attempt.Run, slot: JobSlot | None) -> Report:
        claim, resolved, report = run.claim, run.resolved, None
        committed: list[bool] = []
        try:
            with ExitStack() as stack:
                self._enter_middleware(stack, claim)
                if not resolved.task.atomic:
                    return attempt.succeed(run, attempt.call(run, slot))
                caller = Caller()
                with transaction.atomic(caller.alias):
                    caller.connection.on_commit(lambda: committed.append(True))
                    done = attempt.succeed(run, attempt.call(run, slot))
                    assert isinstance(done.outcome, Success)
                    if not outcomes.complete(caller, done.outcome, self._idle_limit):
                        raise attempt.Final(done._replace(settled=False))
                    report = done._replace(settled=True)
        except BaseException:
            if not committed:
                raise
            logger.exception("Job %s committed, but what ran after the commit failed.", claim.id)
        if report is None:
            # Middleware swallowed the task's error.
            return attempt.succeed(run, None)
        if self._must_commit and not committed:
            raise BusError(
                "The transaction of this atomic task never committed. Either middleware holds a "
                "transaction of its own around it, or AUTOCOMMIT is off for djbus's database."
            )
        return report


def _end_fork(error: BaseException | None) -> NoReturn:
    """End a child that a task forked, or it would go on to run copies of the worker's jobs."""
    status = error.code if isinstance(error, SystemExit) else error
    os._exit(status if isinstance(status, int) else int(status is not None))
