"""One call of a chunked task, and the outcome that it gives each of its items."""

import logging
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from djbus.exceptions import JobTimeout, StoppedOnRequest, UnknownTask
from djbus.store.claims import Claim
from djbus.store.outcomes import Setback, Success
from djbus.tasks.execution import chunk_values, reports, subprocesses
from djbus.tasks.execution.attempt import Attempt, Final, ResolvedTask, since
from djbus.tasks.execution.current_job import running
from djbus.tasks.execution.progress import progress
from djbus.tasks.execution.reports import ChunkReport, Report
from djbus.tasks.execution.retry_policy import Span
from djbus.tasks.execution.slot import Slot, call
from djbus.tasks.execution.splitting import FailedCalls, split
from djbus.tasks.reporting import job_log, job_secrets, job_signals
from djbus.tasks.serialization import codec, errors, objects
from djbus.tasks.serialization.secret_values import Scrubber

# No smaller chunk would be spared these deaths.
_SHARED_DEATHS = ("step_error", "interrupted")


class ChunkAttempt(Attempt):
    """Its `claim` is the leader's, with the items of the call as members."""

    def __init__(self, leader: Claim, slot: Slot, failed_calls: FailedCalls) -> None:
        super().__init__(leader, slot)
        self._leader, self._failed_calls = leader, failed_calls
        self._items = leader.members or (leader,)
        # The reports of the items that could not be read, and so are not in the call.
        self._unreadable: list[Report] = []

    def prepare(self, resolved: ResolvedTask) -> tuple[Any, Any]:
        self.task = resolved.task
        values = self._read_items(codec.outline)
        self.has_objects = any(objects.has_any(item.payload) for item in self._items)
        self.resolved = resolved
        if resolved.timeout is not None:
            self.slot.limit(resolved.timeout)
        for item in self._items if job_signals.runs_have_receivers() else ():
            self.announce_start(item, has_receivers=True)
        return [values], {}

    def load(self, args: Any) -> tuple[Any, Any]:
        """The rows of all items are read together, and one that is gone fails its item alone."""
        read = partial(objects.load, fetched=self._fetch([item.payload for item in self._items]))
        return [self._read_items(lambda text: call(self.slot, self.claim, read, (text,)))], {}

    def succeed(self, resolved: ResolvedTask, value: object) -> Report:
        outcomes = chunk_values.outcomes_of(self.claim.task, value, len(self._items))
        self._failed_calls.returned(self._items)
        done, unstorable = [], []
        # Most items have no result, and so their outcomes differ only in the id.
        rest = (self.started, since(self.claim), None, len(outcomes) if outcomes[1:] else None)
        for item, outcome in zip(self._items, outcomes, strict=True):
            if outcome is None:
                done.append(Report(item, Success._make(item[:2] + rest), None, self.has_receivers))
                continue
            attempt = self._attempt_of(item)
            try:
                if isinstance(outcome, BaseException):
                    done.append(self._scrubbed(attempt.fail(outcome)))
                else:
                    done.append(attempt.succeed(resolved, outcome))
            except Final as final:
                unstorable.append(self._scrubbed(final.report))
        if unstorable and resolved.task.atomic:
            # Such a job's writes never commit, so its neighbours must make theirs again.
            others = [self._put_back(report.claim, len(done)) for report in done]
            raise Final(self._report(others + unstorable))
        return self._report(done + unstorable)

    def fail(self, error: BaseException) -> Report:
        if isinstance(error, Final):
            return error.report
        items, is_unknown = self._items, self.resolved is None and isinstance(error, UnknownTask)
        if is_unknown or len(items) == 1:
            return self._report([self._scrubbed(self._attempt_of(i).fail(error)) for i in items])
        whole = self._scrubbed(self._attempt_of(items[0]).fail(error))
        setback = whole.outcome
        assert isinstance(setback, Setback)
        if setback.kind == "cancelled":
            # The store ends those that were asked to stop.
            return self._report([self._put_back(item, len(items)) for item in items], whole)
        if setback.kind not in ("failed", "dead", "discarded") or setback.death in _SHARED_DEATHS:
            setbacks = [setback._replace(id=item.id, claim=item.number) for item in items]
        else:
            # An error that discards is about one item, so there is no service to wait for.
            is_discard = setback.kind == "discarded"
            delay = 0 if is_discard else self._failed_calls.raised(items, self.task, error)
            span = Span(self.started, setback.finished)
            setbacks = [split(item, len(items), span, setback.failure, delay) for item in items]
            whole = whole._replace(has_receivers=reports.has_receivers(setbacks[0], error))
        each = [
            whole._replace(claim=item._replace(members=whole.claim.members), outcome=one)
            for item, one in zip(items, setbacks, strict=True)
        ]
        return self._report(each, whole)

    def committed(self, report: Report) -> Report:
        """The items that failed are stored afterwards, as any failure is."""
        items = [
            item._replace(settled=True) if isinstance(item.outcome, Success) else item
            for item in reports.of_jobs([report])
        ]
        return ChunkReport.of(report, items)

    def fenced(self, report: Report) -> Report:
        message = "The chunk of job %s was rolled back, as an item was taken from this process."
        job_log.write(logging.WARNING, message, self.claim.id, extra=job_log.facts(self.claim))
        return self._report([self._put_back(item, len(self._items)) for item in self._items])

    def disband(self) -> Report:
        """The task is no longer chunked, so each item must be claimed again by itself."""
        return self._report([self._put_back(item, 1) for item in self._items])

    def close(self, report: Report, trace_id: str | None, *, verbose: bool) -> None:
        put_back = []
        for item in reports.of_jobs([report]):
            progress.forget(str(item.claim.id))
            subprocesses.parents.discard(item.claim.id)
            if getattr(item.outcome, "chunk_most", None):
                put_back.append(item)
            elif verbose or item.error is not None:
                reports.log(item, trace_id, self._scrub)
        if put_back and put_back[0].error is not None:
            level = logging.INFO if reports.is_narrowed_for_discard(report) else logging.WARNING
            reports.log_split(level, put_back, trace_id, self._scrub)

    def _read_items(self, read: Callable[[str], Any]) -> list[Any]:
        readable, values = [], []
        for item in self._items:
            try:
                values.append(chunk_values.item_of(item.task, *read(item.payload)))
            except (JobTimeout, StoppedOnRequest):
                raise
            except Exception as error:  # noqa: BLE001
                self._unreadable.append(self._attempt_of(item).fail(error))
            else:
                readable.append(item)
        self._items = tuple(readable)
        if not values:
            raise Final(self._report([]))
        self.claim = self._leader._replace(members=self._items)
        running.set(self._items[0]._replace(members=self._items))
        return values

    def _attempt_of(self, item: Claim) -> Attempt:
        attempt = Attempt(item, self.slot)
        attempt.started, attempt.resolved, attempt.task = self.started, self.resolved, self.task
        attempt.has_receivers, attempt.was_called = self.has_receivers, self.was_called
        return attempt

    def _put_back(self, item: Claim, most: int) -> Report:
        started = self.started if self.was_called else None
        return Report(item, Setback(item.id, item.number, "unstarted", 0, started, chunk_most=most))

    @cached_property
    def _scrub(self) -> Scrubber:
        return job_secrets.of_claim(self._leader)

    def _scrubbed(self, report: Report) -> Report:
        """Any error of the call may repeat the secrets of any of its items."""
        setback = report.outcome
        if not (isinstance(setback, Setback) and setback.failure and report.error and self._scrub):
            return report
        failure = errors.describe(report.error, self._scrub)
        # `announce` finds the others' secrets through the members.
        claim = report.claim._replace(members=self._items)
        return report._replace(claim=claim, outcome=setback._replace(failure=failure))

    def _report(self, called: list[Report], whole: Report | None = None) -> Report:
        """Unless it failed as a `whole`, the call counts as a success if any item was one."""
        if (count := len(called)) > 1:
            called = [
                one
                if one.outcome.shared_by == count
                else one._replace(outcome=one.outcome._replace(shared_by=count))
                for one in called
            ]
        items = called + self._unreadable
        if whole is None:
            whole = next((one for one in items if isinstance(one.outcome, Success)), items[0])
        outcome = whole.outcome
        if self.was_called:
            outcome = outcome._replace(started=self.started, finished=since(self.claim))
        raised = {id(one.error): one.error for one in items if one.error is not None}
        error = BaseExceptionGroup("The chunk's errors", list(raised.values())) if raised else None
        return ChunkReport.of(Report(self._leader, outcome, error), items)
