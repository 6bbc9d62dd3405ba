"""A worker for tests: one job at a time, on the caller's connection."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg.pq import TransactionStatus

from djbus import conf, private_apis
from djbus.db.caller import Caller
from djbus.events import relay
from djbus.exceptions import BusError, Retry, Snooze
from djbus.limits import breakers, waking
from djbus.models import Job
from djbus.private_apis import CommitHook
from djbus.recurring.schedules import Plan, Schedule, plan
from djbus.recurring.ticking import Ticker
from djbus.runtime.worker.log_queue import LogQueue
from djbus.steps.transactions import inside_test
from djbus.store import chunks, claims, moves, outcomes, positions, upkeep
from djbus.store.claims import Range
from djbus.store.outcomes import Setback
from djbus.tasks import batches, registry, results
from djbus.tasks.execution import breaker_input, reports
from djbus.tasks.execution.executor import Executor
from djbus.tasks.execution.slot import Slot, Unlimited
from djbus.tasks.execution.splitting import FailedCalls
from djbus.tasks.logs.capture import capture
from djbus.tasks.reporting import operator_signals
from djbus.workflows import followups

logger = logging.getLogger("djbus")

PROCESS = "djbus.testing"
_MOST_SUCCESSORS = 10_000


def catch_up(caller: Caller, horizon: datetime | None = None) -> None:
    """Do what a scheduler would have done by now, or by then."""
    relay.move_all(caller, conf.current().outboxes)
    while expired := upkeep.expire(caller, horizon):
        operator_signals.dropped(caller, "expired", expired)
    followups.catch_up(caller)
    while upkeep.promote(caller, horizon).next_in == 0 and horizon is None:
        continue


class PunctualTicker(Ticker):
    """In a test no scheduler was down, so the newest tick is never missed. Errors are raised."""

    def plan(self, schedule: Schedule, policy: str, cursor: datetime, now: datetime) -> Plan:
        return plan(schedule, "once" if policy == "skip" else policy, cursor, now, timedelta(0))

    def fault_of(self, error: Exception) -> str:
        raise error


class Runner:
    slot: Slot = Unlimited()

    def __init__(self, raise_errors: bool) -> None:
        self._raise_errors = raise_errors
        # The number of jobs that were due, but that their limits did not let start.
        self.held_back = 0
        # Where claims since the last run found nothing, as another connection has the locks.
        self._locked: set[tuple[str, int]] = set()
        self._failed_calls = FailedCalls()
        registry.discover()

    def next_due(self) -> Range | None:
        """Find the due job with the highest priority, and among those the oldest."""
        caller = Caller()
        catch_up(caller)
        if not (heads := self._heads(caller)):
            waking.sweep_all(caller)
            followups.catch_up(caller)
            heads = self._heads(caller)
        if not heads:
            self._locked.clear()
            return None
        queue, position = min(heads, key=lambda head: head[1])
        return Range(queue, position, positions.END)

    def _heads(self, caller: Caller) -> list[tuple[str, int]]:
        heads = claims.survey(caller, [], [("", None)]).heads
        return [head for head in heads if tuple(head) not in self._locked]

    def end_filling(self, is_served: Callable[[str], bool] = lambda _: True) -> bool:
        """Make the chunks that are not full due. False if there are none."""
        return chunks.end_filling(Caller(), is_served)

    def run_at(self, queue: str, position: int) -> results.Result | None:
        due = Range(queue, position, position + 1)
        if not (report := self.run(due) or self._run_filling(due)):
            return None
        newest = max(reports.of_jobs([report]), key=lambda job: job.claim.id)
        result = results.of_record(reports.record_after(newest))
        if report.claim.keys:
            self._run_successors(report.claim)
        return result

    def _run_filling(self, due: Range) -> reports.Report | None:
        """Run the item that a claim of this range has left waiting for its chunk to fill."""
        filling = Job.objects.filter(state="scheduled", cause="filling_chunk")
        if (item := filling.filter(queue=due.queue, position=due.start).first()) is None:
            return None
        moves.run_now(Caller(), [item.id])
        item.refresh_from_db()
        assert item.position is not None
        return self.run(Range(item.queue, item.position, item.position + 1))

    def _run_successors(self, first: claims.Claim) -> None:
        """Run the jobs that waited for its keys. A long chain would overflow a recursion."""
        runs = 0
        while due := self._woken_after(first.id):
            if runs >= _MOST_SUCCESSORS:
                raise BusError(
                    f"inline() has run {runs:,} successors of {first.task} and more are due. If "
                    "no task keeps enqueueing itself, use drain() with a higher max_jobs."
                )
            runs += self.run(due) is not None

    def _woken_after(self, job: int) -> Range | None:
        ready = Job.objects.filter(state="ready", id__gt=job).order_by("position")
        for queue, position in ready.values_list("queue", "position"):
            assert position is not None
            # A woken job is in the lane of those that were handed back; a retry is not.
            was_woken = not positions.only_grows(positions.lane_of(position))
            if was_woken and (queue, position) not in self._locked:
                return Range(queue, position, position + 1)
        return None

    def run(self, due: Range) -> reports.Report | None:
        caller = Caller()
        [rows] = caller.run(claims.request(PROCESS, 1, [due], registered=False))
        claimed = claims.receive(PROCESS, rows)
        held_back = self.held_back
        if claimed and claimed.admit_result:
            self.held_back += claimed.admit_result.parked + len(claimed.admit_result.discarded)
            operator_signals.dropped(caller, "discarded", claimed.admit_result.discarded)
        if not claimed or not claimed.claims:
            if self.held_back == held_back:
                self._locked.add(due[:2])
            return None
        self._locked.clear()
        # What the job enqueues does not join a batch that the test has open.
        with batches.joining(caller, None):
            return self._run(caller, claimed.claims[0])

    def _run(self, caller: Caller, claim: claims.Claim) -> reports.Report:
        must_commit = not caller.connection.in_atomic_block
        executor = Executor(0, must_commit=must_commit, failed_calls=self._failed_calls)
        with _as_if_autocommit(caller.connection) as hooks, inside_test(), capture:
            report = executor.run(claim, self.slot)
        (logs := LogQueue()).collect()
        if breaker := conf.current().breaker:
            for change in breakers.record(
                caller, breaker, breaker_input.attempts(breaker, [report])
            ):
                breaker_input.announce(breaker.per, change)
        jobs = reports.of_jobs([report])
        unsettled = [job.outcome for job in jobs if job.settled is None]
        cancelled = outcomes.settle(caller, unsettled, conf.current().revision or "").cancelled
        logs.store(caller)
        if keys := {key for job in jobs if job.claim.keys for key in job.claim.keys.split("\n")}:
            waking.wake(caller, sorted(keys))
        for hook, robust in hooks:
            self._run_hook(hook, robust)
        if cancelled:
            operator_signals.dropped(caller, "cancelled", list(cancelled))
        for job in jobs:
            if job.has_receivers and job.claim.id not in cancelled:
                reports.announce(job)
        followups.catch_up(caller)
        if reports.is_narrowed_for_discard(report):
            return report
        for job in jobs:
            if job.error is not None and self._should_raise(job):
                raise job.error
        return report

    def _run_hook(self, hook: CommitHook, robust: bool) -> None:
        try:
            hook()
        except Exception:
            if self._raise_errors and not robust:
                raise
            logger.exception("An on_commit hook of a job failed.")

    def _should_raise(self, report: reports.Report) -> bool:
        if isinstance(report.error, KeyboardInterrupt):
            return True
        dead = isinstance(report.outcome, Setback) and report.outcome.kind == "dead"
        if isinstance(report.outcome, Setback) and report.outcome.kind in (
            "suspended",
            "cancelled",
            "discarded",
        ):
            return False
        return self._raise_errors and (dead or not isinstance(report.error, Retry | Snooze))


@contextmanager
def _as_if_autocommit(connection: BaseDatabaseWrapper) -> Iterator[list[tuple[CommitHook, bool]]]:
    """Inside a test's transaction, give a job the effects of the autocommit it would have had.

    Its writes stay unless a failed query forces a rollback. Its on_commit hooks, which that
    transaction would never run, are put in the list, each with whether it is robust.
    """
    hooks: list[tuple[CommitHook, bool]] = []
    savepoint = connection.savepoint() if connection.in_atomic_block else None
    earlier = len(private_apis.commit_hooks(connection))
    yield hooks
    if savepoint is not None:
        status = connection.connection.pgconn.transaction_status
        if connection.get_rollback() or status == TransactionStatus.INERROR:
            connection.set_rollback(False)
            connection.savepoint_rollback(savepoint)
        connection.savepoint_commit(savepoint)
        hooks += [
            (hook, robust) for _, hook, robust in private_apis.commit_hooks(connection)[earlier:]
        ]
        del private_apis.commit_hooks(connection)[earlier:]
