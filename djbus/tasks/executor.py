"""Runs one claim: in a worker's thread, in a process of its own, or in a test."""

import inspect
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import lru_cache
from time import monotonic
from typing import Any, NamedTuple, NoReturn

from asgiref.sync import async_to_sync
from django.db import transaction

from djbus import compat, conf
from djbus.db.caller import Caller
from djbus.exceptions import BusError, Snooze, UnknownTask
from djbus.store import outcomes
from djbus.store.claims import Claim
from djbus.store.outcomes import Setback, Success
from djbus.tasks import (
    announcements,
    codec,
    middleware,
    overrides,
    payloads,
    registry,
    reports,
    results,
    verdicts,
)
from djbus.tasks.current import CurrentJob, running
from djbus.tasks.definition import AnyTask, Task
from djbus.tasks.parameters import parameters_of
from djbus.tasks.progress import progress
from djbus.tasks.reports import Report
from djbus.tasks.verdicts import Span

logger = logging.getLogger("djbus")

# Each is given a job's origin, and raises UnknownTask if this process must not run the job.
guards: list[Callable[[Mapping[str, Any]], None]] = []
# Grows in the child of every fork.
_forks: list[None] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks.append(None))


class _Recipe(NamedTuple):
    task: AnyTask
    is_async: bool
    atomic: bool
    misfit: Callable[..., str | None] | None


class _Final(BaseException):
    """Leaves the task's transaction, rolling it back, with the report to give.

    It is no Exception, so that middleware does not mistake it for the task's error.
    """

    def __init__(self, report: Report) -> None:
        self.report = report


def _recipe(path: str, changes: str | None) -> _Recipe:
    if origin := overrides.origin_of(changes):
        for guard in guards:
            guard(origin)
    task = overrides.apply(registry.resolve(path), changes)
    misfit = parameters_of(task).misfit if isinstance(task, Task) else None
    atomic, is_async = getattr(task, "atomic", False), inspect.iscoroutinefunction(task.func)
    return _Recipe(task, is_async, atomic, misfit)


def _since(claim: Claim) -> int:
    return int((monotonic() - claim.receipt.received) * 1e6)


class Executor:
    """`idle_limit` bounds an atomic task's pause between completion and commit; 0 is no bound."""

    def __init__(self, idle_limit: float) -> None:
        self._idle_limit = idle_limit
        self._wrappers = middleware.current().around_run
        self._recipes = lru_cache(maxsize=1024)(_recipe)
        self._verbose = logger.isEnabledFor(logging.DEBUG)

    def run(self, claim: Claim) -> Report:
        """Never raises: whatever the task does becomes an outcome."""
        started = _since(claim)
        token, forks = running.set(claim), len(_forks)
        try:
            report = self._attempt(claim, started)
        finally:
            running.reset(token)
            if progress.by_job:
                progress.forget(str(claim.id))
        if len(_forks) > forks:
            _end_fork(report.error)
        if self._verbose or report.error is not None:
            reports.log(report)
        return report

    def _attempt(self, claim: Claim, started: int) -> Report:
        task = None
        try:
            recipe = self._recipes(claim.task, claim.overrides)
            args, kwargs = codec.decode(claim.payload)
            if recipe.misfit and (misfit := recipe.misfit(len(args), *kwargs)):
                raise UnknownTask(f"{claim.task} does not take the job's arguments: {misfit}.")
            task = recipe.task
            heard = announcements.runs_are_heard()
            if heard or task.takes_context:
                result = results.of_record(results.record_of(claim, started))
                announcements.send(compat.task_signals.task_started, result)
                if task.takes_context:
                    args = [compat.TaskContext(task_result=result), *args]
                heard = True
            if self._wrappers or recipe.atomic:
                return self._wrapped(claim, started, heard, recipe, args, kwargs)
            return self._call(claim, started, heard, recipe, args, kwargs)
        except _Final as final:
            return final.report
        except BaseException as error:  # noqa: BLE001
            setback = _judge(claim, Span(started, _since(claim)), error, task)
            return Report(claim, setback, error, reports.is_heard(setback))

    def _call(
        self, claim: Claim, started: int, heard: bool, recipe: _Recipe, args: Any, kwargs: Any
    ) -> Report:
        task = recipe.task
        value = (async_to_sync(task.func) if recipe.is_async else task.func)(*args, **kwargs)
        try:
            text = None if value is None else payloads.pack_result(task, value)
        except Exception as error:  # noqa: BLE001
            # The work is done, so running it again would be wrong whatever went wrong here.
            span = Span(started, _since(claim))
            setback = verdicts.death(claim, span, error, "unstorable_result")
            raise _Final(Report(claim, setback, error, heard=True)) from None
        success = Success(claim.id, claim.number, started, _since(claim), text)
        return Report(claim, success, None, heard)

    def _wrapped(
        self, claim: Claim, started: int, heard: bool, recipe: _Recipe, args: Any, kwargs: Any
    ) -> Report:
        report = None
        committed: list[bool] = []
        # Only a test runs a job inside a transaction, and that one never commits.
        in_test = recipe.atomic and Caller().connection.in_atomic_block
        try:
            with ExitStack() as stack:
                for wrapper in self._wrappers:
                    stack.enter_context(wrapper(CurrentJob(claim)))
                if not recipe.atomic:
                    return self._call(claim, started, heard, recipe, args, kwargs)
                caller = Caller()
                with transaction.atomic(caller.alias):
                    caller.connection.on_commit(lambda: committed.append(True))
                    done = self._call(claim, started, heard, recipe, args, kwargs)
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
            success = Success(claim.id, claim.number, started, _since(claim), None)
            return Report(claim, success, None, heard)
        if not (committed or in_test):
            raise BusError(
                "The transaction of this atomic task never committed. Either middleware holds a "
                "transaction of its own around it, or AUTOCOMMIT is off for djbus's database."
            )
        return report


def _end_fork(error: BaseException | None) -> NoReturn:
    """A task's fork has left the task. It has a copy of the worker's jobs, and must not go on."""
    status = error.code if isinstance(error, SystemExit) else error
    os._exit(status if isinstance(status, int) else int(status is not None))


def _judge(claim: Claim, span: Span, error: BaseException, task: AnyTask | None) -> Setback:
    """`task` is None if the job never got as far as its task."""
    if task is None and isinstance(error, UnknownTask):
        return verdicts.after_unknown_task(claim, error)
    if isinstance(error, Snooze):
        return Setback(claim.id, claim.number, "snoozed", error.delay, *span)
    backoff = getattr(task, "backoff", None) or conf.current().backoff
    return verdicts.after_error(claim, span, error, backoff, getattr(task, "retry_on", None))
