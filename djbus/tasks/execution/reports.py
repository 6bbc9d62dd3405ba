"""What came of running a claim, and telling the log and the signals' receivers."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from djbus import compat, signals
from djbus.conf.reading import attempts_limit
from djbus.exceptions import JobTimeout, WorkerLost
from djbus.store.claims import Claim
from djbus.store.outcomes import Outcome, Setback, Success
from djbus.store.records import PastFailure, Record
from djbus.tasks import results
from djbus.tasks.execution.job_context import Contexts
from djbus.tasks.reporting import job_log, job_secrets, job_signals
from djbus.tasks.serialization import errors
from djbus.tasks.serialization.secret_values import Scrubber

_DEATHS = {
    "exhausted": "that was its last attempt",
    "not_retryable": "its task does not retry on that error",
    "aborted": "the task aborted it",
    "crashed": "it crashed its process",
    "interrupted": "it may not run again after an interruption",
    "unknown_task": "no worker has its task",
    "row_deleted": "a row that it was given is gone",
    "step_error": "one of its steps cannot work as it is written",
    "unstorable_result": "its result cannot be stored",
}
_ENDINGS = ("dead", "discarded")
_SIGNAL_OF_KIND = {
    "failed": signals.job_retrying,
    "snoozed": signals.job_snoozed,
    "suspended": signals.job_suspended,
    "unknown_task": signals.job_postponed,
}


class Report(NamedTuple):
    claim: Claim
    outcome: Outcome
    error: BaseException | None = None
    # Whether `announce` has anything to send.
    has_receivers: bool = False
    # An atomic task's outcome is settled in its own transaction: True if it was stored there,
    # and False if it was fenced.
    settled: bool | None = None


class ChunkReport(Report):
    """The report of a chunk's call, which stands for it wherever a chunk counts as one job.

    Its claim is the leader's, and its error a group of the items'. Its outcome is never stored.
    """

    items: Sequence[Report]

    @classmethod
    def of(cls, call: Report, items: Sequence[Report]) -> "ChunkReport":
        report = cls(*call)
        report.items = items
        return report


def of_jobs(reports: Sequence[Report]) -> Sequence[Report]:
    """The reports with those of its items in place of each chunk's. The same list if none is."""
    if ChunkReport not in map(type, reports):
        return reports
    return [job for one in reports for job in (one.items if type(one) is ChunkReport else [one])]


def is_narrowed_for_discard(report: Report) -> bool:
    """Whether a chunk is split only to find the item whose error is in `discard_on`."""
    if not isinstance(report, ChunkReport) or getattr(report.outcome, "kind", None) != "discarded":
        return False
    return any(getattr(item.outcome, "chunk_most", None) for item in report.items)


def log_split(level: int, items: Sequence[Report], trace_id: str | None, scrub: Scrubber) -> None:
    """The items of a chunk that failed as a whole share one line."""
    claim, setback, error, _, _ = items[0]
    assert isinstance(setback, Setback)
    assert setback.failure is not None
    kind = job_log.literal(setback.failure.error_class.removeprefix("builtins."))
    job_log.write(
        level,
        f"Job %s {job_log.literal(claim.task)} and %s more failed as a chunk; they run again in "
        f"%.1f s, in chunks of at most %s, with no attempt spent. {kind}: %s",
        *(claim.id, len(items) - 1, setback.delay, setback.chunk_most, setback.failure.message),
        exc_info=job_log.raised(error),
        extra=job_log.facts(claim, trace_id, scrub),
    )


def log(report: Report, trace_id: str | None = None, scrub: Scrubber | None = None) -> None:
    claim, outcome, error, _, _ = report
    took = ((outcome.finished or 0) - (outcome.started or 0)) / 1e6
    extra = {**job_log.facts(claim, trace_id, scrub), "duration": took}
    subject = f"Job %s {job_log.literal(claim.task)}, attempt %s of %s, ran %.3f s"

    def write(level: int, ending: str, *parts: object, **options: Any) -> None:
        facts = (claim.id, claim.attempt, attempts_limit(claim.max_attempts), took, *parts)
        job_log.write(level, f"{subject} and {ending}", *facts, extra=extra, **options)

    if isinstance(outcome, Success):
        write(logging.DEBUG, "succeeded.")
    elif outcome.kind == "snoozed":
        write(logging.DEBUG, "snoozes for %g s.", outcome.delay)
    elif outcome.kind == "suspended":
        write(logging.DEBUG, "is suspended.")
    elif outcome.kind == "cancelled":
        write(logging.INFO, "stopped, as it was cancelled.")
    elif outcome.kind == "unknown_task":
        level = logging.WARNING if claim.past.unknown_for is None else logging.DEBUG
        message = "Job %s waits up to an hour for newer code, spending no attempt: %s"
        job_log.write(level, message, claim.id, error, extra=extra)
    elif outcome.kind == "unstarted":
        message = "Job %s runs again in %.1f s, with no attempt spent: %s"
        job_log.write(logging.WARNING, message, claim.id, outcome.delay, error, extra=extra)
    elif failure := outcome.failure:
        if not (raised := job_log.raised(error)) and failure.traceback.count("\n") > 1:
            extra["detail"] = failure.traceback
        kind = job_log.literal(failure.error_class.removeprefix("builtins."))
        if outcome.kind == "discarded":
            ending = f"is discarded, as its task discards on that error. {kind}: %s"
            extra.pop("detail", None)
            write(logging.INFO, ending, failure.message)
        elif outcome.death:
            ending = f"failed; it is dead, as {_DEATHS[outcome.death]}. {kind}: %s"
            shown = raised or job_log.JobDied(claim.task, failure.error_class)
            extra["is_dead"] = True
            write(logging.ERROR, ending, failure.message, exc_info=shown)
        else:
            ending = f"failed; next attempt in %.1f s. {kind}: %s"
            write(logging.WARNING, ending, outcome.delay, failure.message, exc_info=raised)


def record_after(report: Report) -> Record:
    """The job as the store shows it once the outcome is written, without asking the store."""
    claim, outcome = report[:2]
    record = results.record_of(claim, outcome.started or 0)
    ended = claim.receipt.claimed_at + timedelta(microseconds=outcome.finished or 0)
    if isinstance(outcome, Success):
        return record._replace(state="succeeded", finished_at=ended, result=outcome.result)
    if outcome.failure and record.last_started_at:
        error_class, _, trace = outcome.failure
        began = record.last_started_at.timestamp()
        record.failures.append(
            PastFailure(error_class, trace, claim.receipt.process, True, record.redrives, began)
        )
    if outcome.kind in _ENDINGS:
        return record._replace(state=outcome.kind, finished_at=ended)
    return record._replace(state="scheduled", process=None)


def has_receivers(outcome: Setback, error: BaseException | None = None) -> bool:
    if isinstance(error, JobTimeout) and signals.job_timed_out.receivers:
        return True
    if signal := _SIGNAL_OF_KIND.get(outcome.kind):
        return bool(signal.receivers)
    return outcome.kind in _ENDINGS


def announce(report: Report) -> None:
    """Send the signal for an outcome that has been stored, in a context of its own."""
    Contexts.of_the_caller().new().run(_announce, report)


def _announce(report: Report) -> None:
    outcome, result = report.outcome, results.of_record(record_after(report))
    if report.claim.members:
        job_signals.chunk_scrubber.set(job_secrets.of_claim(report.claim))
    if isinstance(report.error, JobTimeout):
        job_signals.send(signals.job_timed_out, result, error=report.error)
    elif isinstance(report.error, WorkerLost):
        job_signals.send(signals.job_interrupted, result, error=report.error)
    if isinstance(outcome, Success):
        job_signals.send(compat.task_signals.task_finished, result)
    elif outcome.kind == "dead" and report.error is not None:
        job_signals.send_died(result, errors.loggable(report.error), outcome.death or "")
    elif outcome.kind == "discarded" and report.error is not None:
        job_signals.send_discarded(result, errors.loggable(report.error))
    elif outcome.kind == "suspended":
        job_signals.send(signals.job_suspended, result, step=outcome.step_name)
    elif signal := _SIGNAL_OF_KIND.get(outcome.kind):
        facts = {} if outcome.kind == "snoozed" else {"error": report.error}
        job_signals.send(signal, result, **facts, delay=outcome.delay)
