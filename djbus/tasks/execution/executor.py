"""Runs one claim: in a worker's thread, in a process of its own, or in a test."""

import logging
import os
from collections.abc import Generator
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
from djbus.tasks.execution import attempt, reports, resolved_task
from djbus.tasks.execution.attempt import JobSlot
from djbus.tasks.execution.current_job import CurrentJob, running
from djbus.tasks.execution.progress import progress
from djbus.tasks.execution.reports import Report
from djbus.tasks.reporting import job_signals, tracing
from djbus.tasks.serialization.facts import Facts

logger = logging.getLogger("djbus")

# Grows in the child of every fork.
_forks: list[None] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks.append(None))


class Executor:
    """`idle_limit` bounds an atomic task's pause between completion and commit; 0 is no bound."""

    def __init__(self, idle_limit: float) -> None:
        self._idle_limit = idle_limit
        self._wrappers = middleware.current().around_run
        self._recipes = lru_cache(maxsize=1024)(resolved_task.read)
        self._verbose = logger.isEnabledFor(logging.DEBUG)

    def run(self, claim: Claim, seat: JobSlot | None = None) -> Report:
        """Never raises: whatever the task does becomes an outcome."""
        started, task = attempt.since(claim), None
        token, forks = running.set(claim), len(_forks)
        span = _span(claim) if tracing.finder else None
        try:
            run = attempt.prepare(claim, self._recipe(claim), started)
            task = run.recipe.task
            is_wrapped = self._wrappers or run.recipe.atomic
            report = (
                self._wrapped(run, seat)
                if is_wrapped
                else attempt.succeed(run, attempt.call(run, seat))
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
        """None if this code cannot run the job."""
        try:
            return self._recipe(claim).is_async
        except Exception:  # noqa: BLE001
            return None

    @property
    def runs_hooks(self) -> bool:
        """Whether the project's own code, other than the task, runs in `steps`."""
        return bool(self._wrappers) or job_signals.runs_are_heard()

    def steps(self, claim: Claim) -> Generator[tuple[Any, float | None], Any, Report]:
        """`run`, for an event loop: it yields the coroutine and its timeout, and gets its value."""
        started, task = attempt.since(claim), None
        running.set(claim)
        span = _span(claim) if tracing.finder else None
        try:
            run = attempt.prepare(claim, self._recipe(claim), started)
            task, value = run.recipe.task, None
            with ExitStack() as stack:
                self._enter_middleware(stack, claim)
                value = yield task.func(*run.args, **run.kwargs), run.recipe.timeout
            report = attempt.succeed(run, value)
        except BaseException as error:  # noqa: BLE001
            report = attempt.fail(claim, started, error, task)
        self._close(report, span)
        return report

    def _recipe(self, claim: Claim) -> resolved_task.ResolvedTask:
        if claim.overrides is None and claim.facts is None:
            return self._recipes(claim.task, None)
        options, found = facts.separate(claim.overrides, claim.facts)
        if "origin" in found:
            resolved_task.check_origin(Facts.of(claim).origin)
        return self._recipes(claim.task, options)

    def _enter_middleware(self, stack: ExitStack, claim: Claim) -> None:
        for wrapper in self._wrappers:
            stack.enter_context(wrapper(CurrentJob(claim)))

    def _close(self, report: Report, span: tracing.Processing | None) -> None:
        progress.forget(str(report.claim.id))
        if self._verbose or report.error is not None:
            reports.log(report, span.trace_id if span else None)
        if span:
            span.end(report)

    def _wrapped(self, run: attempt.Run, seat: JobSlot | None) -> Report:
        claim, recipe, report = run.claim, run.recipe, None
        committed: list[bool] = []
        # Only a test runs a job inside a transaction, and that one never commits.
        in_test = recipe.atomic and Caller().connection.in_atomic_block
        try:
            with ExitStack() as stack:
                self._enter_middleware(stack, claim)
                if not recipe.atomic:
                    return attempt.succeed(run, attempt.call(run, seat))
                caller = Caller()
                with transaction.atomic(caller.alias):
                    caller.connection.on_commit(lambda: committed.append(True))
                    done = attempt.succeed(run, attempt.call(run, seat))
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
        if not (committed or in_test):
            raise BusError(
                "The transaction of this atomic task never committed. Either middleware holds a "
                "transaction of its own around it, or AUTOCOMMIT is off for djbus's database."
            )
        return report


def _span(claim: Claim) -> tracing.Processing | None:
    tracer = tracing.finder[0]()
    return tracer.processing(claim) if tracer else None


def _end_fork(error: BaseException | None) -> NoReturn:
    """A task's fork has left the task. It has a copy of the worker's jobs, and must not go on."""
    status = error.code if isinstance(error, SystemExit) else error
    os._exit(status if isinstance(status, int) else int(status is not None))
