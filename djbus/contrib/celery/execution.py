"""One attempt at a Celery task: its tracer runs, and the state that it ends in is the outcome."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from celery import exceptions, states
from celery.app import trace
from celery.app.task import Context
from django.db import transaction

from djbus.contrib.celery import (
    declarations,
    messages,
    results,
    retries,
    running,
    sending,
    soft_limits,
    storing,
    tracers,
)
from djbus.contrib.celery.declarations import CeleryTask
from djbus.contrib.celery.messages import Message
from djbus.contrib.celery.results import failures
from djbus.contrib.celery.running import Run
from djbus.db.caller import Caller
from djbus.exceptions import JobTimeout, Snooze
from djbus.steps import transactions
from djbus.store.outcomes import Setback
from djbus.store.rows import JobRow
from djbus.tasks.adoption import adopt
from djbus.tasks.execution import retry_policy
from djbus.tasks.execution.attempt import Attempt, Final, ResolvedTask, since
from djbus.tasks.execution.reports import Report
from djbus.tasks.execution.retry_policy import Span
from djbus.tasks.execution.slot import call

logger = logging.getLogger("djbus")

_FOR_THE_TRACER = (exceptions.Retry, exceptions.Ignore, exceptions.Reject)


class CeleryAttempt(Attempt):
    # Once the attempt is known to have failed: its report, which `fail` gives for its error.
    _ending: Report | None = None
    # The run of an atomic task that has failed, whose last writes must outlast its rollback.
    _rolled_back: Run | None = None
    # Whether an atomic task's function has left no writes, as it failed or was never called.
    _is_undone = False

    def call(self, resolved: ResolvedTask, args: Any, kwargs: Any) -> Report:
        assert isinstance(resolved.task, CeleryTask)
        claim, task = self.claim, resolved.task.celery_task
        message = Message.of(claim.facts) or Message.for_job(claim.id)
        if sending.BY_NAME in message.properties:
            self._take_options(resolved.task, message, args, kwargs)
        args, kwargs = message.restore(task.app, args, kwargs)
        request = message.request(task.app, task.name, claim.queue, retries.count(claim, message))
        request["delivery_info"]["redelivered"] |= claim.crashes > 0
        if (limit := request["timelimit"][0]) and limit != task.time_limit:
            self.slot.limit(limit)
        run = Run(claim, task, request, message, self.call_function)
        results.load_endings().before_trace(run)
        token = running.current.set(run)
        try:
            report = self._trace(resolved, run, args, kwargs)
        finally:
            running.current.reset(token)
        if self._is_undone and not transactions.is_broken(Caller().connection):
            # What `on_failure`, `on_retry` and the result backend wrote commits with the failure.
            return storing.with_outcome(run, self.slot, report)
        if not resolved.task.atomic:
            report = storing.with_outcome(run, self.slot, report) if run.last_writes else report
        elif report.error is None:
            storing.write(run, self.slot)
        elif run.last_writes:
            self._rolled_back = run
        if report.error is None:
            return report
        # Middleware sees the error, and the transaction of an atomic task is rolled back.
        self._ending = report
        raise report.error

    def fail(self, error: BaseException) -> Report:
        ending, self._ending = self._ending, None
        if ending and ending.error is error:
            if self._rolled_back:
                return self._store_after_rollback(self._rolled_back, ending)
            return ending
        report = super().fail(error)
        setback = report.outcome
        is_last = 1 < self.claim.max_attempts <= self.claim.attempt
        if isinstance(setback, Setback) and setback.death == "not_retryable" and is_last:
            return report._replace(outcome=setback._replace(death="exhausted"))
        return report

    def _store_after_rollback(self, run: Run, report: Report) -> Report:
        try:
            return storing.with_outcome(run, self.slot, report)
        except BaseException:
            logger.exception("Celery could not be told that job %s failed.", self.claim.id)
            return report

    def _take_options(self, task: CeleryTask, message: Message, args: Any, kwargs: Any) -> None:
        """Hand a job back with its task's limits and labels, which its sender could not know."""
        properties = {key: one for key, one in message.properties.items() if key != sending.BY_NAME}
        claim, message = self.claim, message._replace(properties=properties)
        row = self._row(task, message, args, kwargs)
        changes = retries.changes(row, row.template.max_attempts)
        raise Final(Report(claim, Setback(claim.id, claim.number, "unstarted", changes=changes)))

    def _row(self, task: CeleryTask, message: Message, args: Any, kwargs: Any) -> JobRow:
        """This job as it would be with that message."""
        app = task.celery_task.app
        priority = sending.job_priority(app, message.properties.get("priority"))
        placed = adopt((task.unconfigured or task), self.claim.queue, priority)
        return sending.row_of(app, placed, message, None, args, kwargs, self.claim.labels)

    def _trace(self, resolved: ResolvedTask, run: Run, args: Any, kwargs: Any) -> Report:
        self.was_called = True
        traced = (run.request["id"], args, kwargs, run.request)
        try:
            value, info, *_ = call(self.slot, self.claim, tracers.tracer_of(run.task), traced)
        except exceptions.Reject as rejection:
            return self._reject(run, args, kwargs, rejection)
        except BaseException as error:  # noqa: BLE001
            return self._after_escape(run, args, kwargs, error)
        if run.around_call and resolved.task.atomic:
            # `before_start` has raised, and a rollback would undo the errbacks and a chord's count.
            self._is_undone = True
        if run.retry:
            return self._retry(run, run.retry, info and info.retval)
        if info is None or info.state == states.IGNORED:
            results.load_endings().after_success(run)
            if run.result is None and info is None:
                run.result = messages.shown_result(value)
            return self.succeed(resolved, run.result)
        if info.state == states.REJECTED:
            return self._reject(run, args, kwargs, info.retval)
        results.load_endings().after_failure(run)
        # A `Retry` that the task made itself has sent no message, and so is an error like others.
        return self.fail(info.retval)

    def call_function(self, run: Run, function: Callable[[], Any]) -> Any:
        """The tracer calls the task's function through this."""
        if soft_limit := run.request["timelimit"][1] or run.task.soft_time_limit:
            function = partial(soft_limits.call_within, soft_limit, function)
        function = partial(_stop_at_retry, run, function)
        if self.task and self.task.atomic:
            function = partial(self._in_savepoint, function)
        elif transactions.is_inside_test():
            function = transactions.recoverable()(function)
        try:
            return function()
        except _FOR_THE_TRACER:
            raise
        except Exception as error:  # noqa: BLE001
            self._raise_for_tracer(run, error)
        finally:
            run.has_ended = True

    def _in_savepoint(self, function: Callable[[], Any]) -> Any:
        try:
            with transaction.atomic(Caller().alias):
                try:
                    return function()
                except exceptions.Ignore as ignore:
                    ignored = ignore
        except Exception:
            self._is_undone = True
            raise
        raise ignored

    def _raise_for_tracer(self, run: Run, error: Exception) -> NoReturn:
        """Celery must not record a failure if the job is going to run again."""
        if run.retry:
            raise exceptions.Retry(exc=error) from error
        report = self.fail(error)
        assert isinstance(report.outcome, Setback)
        if report.outcome.kind in ("dead", "discarded"):
            raise error
        raise Final(report)

    def _retry(self, run: Run, row: JobRow, raised: BaseException | None) -> Report:
        most, error = retries.most_attempts(run, row), retries.as_error(run, row, raised)
        claim, span = self.claim._replace(max_attempts=most), Span(self.started, since(self.claim))
        failure = retry_policy.failure_of(claim, error)
        setback = Setback(claim.id, claim.number, "failed", error.delay or 0, *span, failure)
        setback = setback._replace(changes=retries.changes(row, most))
        return Report(claim, setback, error, has_receivers=True)

    def _reject(self, run: Run, args: Any, kwargs: Any, error: Any) -> Report:
        """Only a message that is acknowledged late can be put back. Any other is a dead letter."""
        if error.requeue and run.task.acks_late:
            return self._requeue(run, args, kwargs)
        self._tell_celery(run, args, kwargs, error, _record_rejection)
        setback = retry_policy.death(
            self.claim, Span(self.started, since(self.claim)), error, "aborted"
        )
        return Report(self.claim, setback, error, has_receivers=True)

    def _requeue(self, run: Run, args: Any, kwargs: Any) -> Report:
        """A task may requeue itself until its message says that it has been delivered before."""
        message = run.message._replace(properties={**run.message.properties, "redelivered": True})
        row = self._row(declarations.of(run.task), message, args, kwargs)
        report = self.fail(Snooze(0))
        assert isinstance(report.outcome, Setback)
        changes = retries.changes(row, self.claim.max_attempts)
        return report._replace(outcome=report.outcome._replace(changes=changes))

    def _after_escape(self, run: Run, args: Any, kwargs: Any, error: BaseException) -> Report:
        """The tracer did not see this error, as Celery's own would not see its process end."""
        # The tracer may have got as far as the callbacks of a success.
        run.last_writes = []
        report = self.fail(error)
        if getattr(report.outcome, "kind", None) in ("dead", "discarded"):
            is_late = isinstance(error, JobTimeout)
            limit = run.request["timelimit"][0] or (self.resolved and self.resolved.timeout)
            lost = exceptions.WorkerLostError(f"The task raised {type(error).__name__}.")
            seen = exceptions.TimeLimitExceeded(limit) if is_late else lost
            self._tell_celery(run, args, kwargs, seen, _record_failure)
        return report

    def _tell_celery(
        self, run: Run, args: Any, kwargs: Any, error: Exception, record: Callable[..., None]
    ) -> None:
        request = Context(run.request, args=args, kwargs=kwargs, called_directly=False)

        def tell() -> None:
            run.task.request_stack.push(request)
            try:
                raise error
            except Exception:  # noqa: BLE001
                record(run.task, request, error)
            finally:
                run.task.request_stack.pop()

        run.has_ended = True
        call(self.slot, self.claim, tell)
        results.load_endings().after_failure(run)


def _stop_at_retry(run: Run, function: Callable[[], Any]) -> Any:
    """With `throw=False` the function goes on, but its callbacks belong to a later attempt."""
    value = function()
    if run.retry:
        raise exceptions.Retry(exc=run.retry_cause)
    return value


def _record_failure(task: Any, request: Any, error: Exception) -> None:
    trace.TraceInfo(states.FAILURE, error).handle_error_state(task, request)
    task.after_return(states.FAILURE, error, request.id, request.args, request.kwargs, None)


def _record_rejection(task: Any, request: Any, error: Exception) -> None:
    is_stored = not request.ignore_result or task.store_errors_even_if_ignored
    failures.record(task, request, error, stores=is_stored)
