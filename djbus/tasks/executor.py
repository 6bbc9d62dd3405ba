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
    timeout: float | None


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
    timeout = getattr(task, "timeout", None) or conf.current().timeout
    return _Recipe(task, is_async, atomic, misfit, timeout)


def _since(claim: Claim) -> int:
    return int((monotonic() - claim.receipt.received) * 1e6)


class Seat(Protocol):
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


class _Run(NamedTuple):
    claim: Claim
    started: int
    heard: bool
    recipe: _Recipe
    args: Any
    kwargs: Any


class Executor:
    """`idle_limit` bounds an atomic task's pause between completion and commit; 0 is no bound."""

    def __init__(self, idle_limit: float) -> None:
        self._idle_limit = idle_limit
        self._wrappers = middleware.current().around_run
        self._recipes = lru_cache(maxsize=1024)(_recipe)
        self._verbose = logger.isEnabledFor(logging.DEBUG)

    def run(self, claim: Claim, seat: Seat | None = None) -> Report:
        """Never raises: whatever the task does becomes an outcome."""
        started, task = _since(claim), None
        token, forks = running.set(claim), len(_forks)
        try:
            run = self._prepare(claim, started)
            task = run.recipe.task
            is_wrapped = self._wrappers or run.recipe.atomic
            report = self._wrapped(run, seat) if is_wrapped else _succeed(run, _call(run, seat))
        except BaseException as error:  # noqa: BLE001
            report = _fail(claim, started, error, task)
        running.reset(token)
        if len(_forks) > forks:
            _end_fork(report.error)
        if self._verbose or report.error is not None or progress.by_job:
            self._close(report)
        return report

    def is_async(self, claim: Claim) -> bool | None:
        """None if this code cannot run the job."""
        try:
            return self._recipes(claim.task, claim.overrides).is_async
        except Exception:  # noqa: BLE001
            return None

    @property
    def runs_hooks(self) -> bool:
        """Whether the project's own code, other than the task, runs in `steps`."""
        return bool(self._wrappers) or announcements.runs_are_heard()

    def steps(self, claim: Claim) -> Generator[tuple[Any, float | None], Any, Report]:
        """`run`, for an event loop: it yields the coroutine and its timeout, and gets its value."""
        started, task = _since(claim), None
        running.set(claim)
        try:
            run = self._prepare(claim, started)
            task, value = run.recipe.task, None
            with ExitStack() as stack:
                for wrapper in self._wrappers:
                    stack.enter_context(wrapper(CurrentJob(claim)))
                value = yield task.func(*run.args, **run.kwargs), run.recipe.timeout
            report = _succeed(run, value)
        except BaseException as error:  # noqa: BLE001
            report = _fail(claim, started, error, task)
        self._close(report)
        return report

    def _close(self, report: Report) -> None:
        progress.forget(str(report.claim.id))
        if self._verbose or report.error is not None:
            reports.log(report)

    def _prepare(self, claim: Claim, started: int) -> _Run:
        recipe = self._recipes(claim.task, claim.overrides)
        args, kwargs = codec.decode(claim.payload)
        if recipe.misfit and (misfit := recipe.misfit(len(args), *kwargs)):
            raise UnknownTask(f"{claim.task} does not take the job's arguments: {misfit}.")
        heard = announcements.runs_are_heard()
        if heard or recipe.task.takes_context:
            result = results.of_record(results.record_of(claim, started))
            announcements.send(compat.task_signals.task_started, result)
            if recipe.task.takes_context:
                args = [compat.TaskContext(task_result=result), *args]
            heard = True
        return tuple.__new__(_Run, (claim, started, heard, recipe, args, kwargs))

    def _wrapped(self, run: _Run, seat: Seat | None) -> Report:
        claim, recipe, report = run.claim, run.recipe, None
        committed: list[bool] = []
        # Only a test runs a job inside a transaction, and that one never commits.
        in_test = recipe.atomic and Caller().connection.in_atomic_block
        try:
            with ExitStack() as stack:
                for wrapper in self._wrappers:
                    stack.enter_context(wrapper(CurrentJob(claim)))
                if not recipe.atomic:
                    return _succeed(run, _call(run, seat))
                caller = Caller()
                with transaction.atomic(caller.alias):
                    caller.connection.on_commit(lambda: committed.append(True))
                    done = _succeed(run, _call(run, seat))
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
        if not (committed or in_test):
            raise BusError(
                "The transaction of this atomic task never committed. Either middleware holds a "
                "transaction of its own around it, or AUTOCOMMIT is off for djbus's database."
            )
        return report


def _call(run: _Run, seat: Seat | None) -> Any:
    claim, _, _, recipe, args, kwargs = run
    function = recipe.task.func
    if seat is None:
        return (async_to_sync(function) if recipe.is_async else function)(*args, **kwargs)
    if recipe.is_async:
        return seat.call_async(claim, recipe.timeout, function(*args, **kwargs))
    return seat.call(claim, recipe.timeout, function, args, kwargs)


def _succeed(run: _Run, value: object) -> Report:
    claim, started, heard, recipe, _, _ = run
    try:
        text = None if value is None else payloads.pack_result(recipe.task, value)
    except Exception as error:  # noqa: BLE001
        # The work is done, so running it again would be wrong whatever went wrong here.
        setback = verdicts.death(claim, Span(started, _since(claim)), error, "unstorable_result")
        raise _Final(Report(claim, setback, error, heard=True)) from None
    return Report(claim, Success(claim.id, claim.number, started, _since(claim), text), None, heard)


def _end_fork(error: BaseException | None) -> NoReturn:
    """A task's fork has left the task. It has a copy of the worker's jobs, and must not go on."""
    status = error.code if isinstance(error, SystemExit) else error
    os._exit(status if isinstance(status, int) else int(status is not None))


def _fail(claim: Claim, started: int, error: BaseException, task: AnyTask | None) -> Report:
    """`task` is None if the job never got as far as its task."""
    if isinstance(error, _Final):
        return error.report
    span = Span(started, _since(claim))
    if task is None and isinstance(error, UnknownTask):
        setback = verdicts.after_unknown_task(claim, error)
    elif isinstance(error, Snooze):
        setback = Setback(claim.id, claim.number, "snoozed", error.delay, *span)
    elif isinstance(error, StoppedOnRequest):
        setback = Setback(claim.id, claim.number, "cancelled", 0, *span)
    else:
        setback = verdicts.after_error(claim, span, error, task)
    return Report(claim, setback, error, reports.is_heard(setback, error))
