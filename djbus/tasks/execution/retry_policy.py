"""What happens to a job after each kind of trouble. Pure decisions; the store carries them out."""

import os
import random
import re
import sysconfig
from pathlib import PurePath
from typing import NamedTuple

from djbus import conf
from djbus.exceptions import (
    Abort,
    BusError,
    JobTimeout,
    Retry,
    RowDeleted,
    StepError,
    UnknownTask,
    UnknownType,
    UnstorableStep,
    WorkerLost,
)
from djbus.store.claims import Claim
from djbus.store.fleet.processes import RunningJob
from djbus.store.outcomes import Failure, Setback
from djbus.store.records import read_failures
from djbus.tasks import registry
from djbus.tasks.adoption import adopt
from djbus.tasks.definition import AnyTask
from djbus.tasks.error_classes import ErrorClass, covers
from djbus.tasks.execution.blame import Outage
from djbus.tasks.reporting import job_secrets
from djbus.tasks.serialization.errors import class_path, describe

# How long a job waits for code that has its task.
UNKNOWN_TASK_PATIENCE = 3600.0
# A job that the database keeps from running is tried again at least this often.
_LONGEST_OUTAGE_DELAY = 30.0
# A job's own queries may meet this many outages for free. After that it is taken to cause them.
_FREE_OUTAGES = 5
# A job that was caught in this many crashes runs in a process of its own.
CRASHES_BEFORE_ISOLATION = 2
# If its whole host is then lost, any isolated job there may be the cause. After this many crashes,
# a host runs only one such job at a time.
CRASHES_BEFORE_SOLITUDE = 3
_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    f"{PurePath(__file__).parents[2]}{os.sep}",
)


class Span(NamedTuple):
    """When an attempt started and finished, in microseconds since its claim."""

    started: int
    finished: int | None


def after_error(
    claim: Claim | RunningJob, span: Span, error: BaseException, task: AnyTask | None
) -> Setback:
    own = adopt(task) if task else None
    retry_on = own.retried_errors if own else None
    if own and own.discard_on and _is_discarded(own.discard_on, error):
        return Setback(claim.id, claim.number, "discarded", 0, *span, failure_of(claim, error))
    if isinstance(error, StepError):
        is_result = isinstance(error, UnstorableStep)
        return death(claim, span, error, "unstorable_result" if is_result else "step_error")
    if isinstance(error, RowDeleted):
        return death(claim, span, error, "row_deleted")
    if isinstance(error, Abort):
        return death(claim, span, error, "aborted")
    if not isinstance(error, Retry) and retry_on is not None and not covers(retry_on, error):
        return death(claim, span, error, "not_retryable")
    if claim.attempt >= claim.max_attempts:
        return death(claim, span, error, "exhausted")
    chosen = error.delay if isinstance(error, Retry) else None
    backoff = (own and own.backoff) or conf.current().backoff
    delay = backoff.delay(claim.attempt) if chosen is None else chosen
    return Setback(claim.id, claim.number, "failed", delay, *span, failure_of(claim, error))


def _is_discarded(discard_on: tuple[ErrorClass, ...], error: BaseException) -> bool:
    """An error that says itself what is to happen is not covered by a blanket `Exception`."""
    if isinstance(error, Abort | Retry | StepError):
        discard_on = tuple(one for one in discard_on if not covers((one,), BusError()))
    return covers(discard_on, error)


def death(claim: Claim | RunningJob, span: Span, error: BaseException, cause: str) -> Setback:
    return Setback(claim.id, claim.number, "dead", 0, *span, failure_of(claim, error), cause)


def failure_of(claim: Claim | RunningJob, error: BaseException) -> Failure:
    """Secrets are taken out before an error is stored, as the job's arguments may later change."""
    if isinstance(claim, Claim):
        return describe(error, job_secrets.scrubber(claim.task, claim.payload))
    return describe(error)


def timeout_error(timeout: float, stack: str, *, was_stuck: bool = False) -> JobTimeout:
    message = f"The attempt ran past its timeout of {timeout:g} s"
    if places := re.findall(r'(?m)^  File "(.*)", line (\d+),? in (.*)', stack):
        own = [place for place in places if not place[0].startswith(_LIBRARIES)]
        file, line, function = own[-1] if own else places[0]
        message += f", in {function} ({PurePath(file).name}, line {line})"
    error = JobTimeout(
        message + (". It did not stop, so its process was ended." if was_stuck else ".")
    )
    if stack:
        error.add_note(f"It was here (most recent call last):\n{stack}")
    return error


def after_unknown_task(claim: Claim, error: UnknownTask) -> Setback:
    waited = claim.past.unknown_for or 0.0
    if waited >= UNKNOWN_TASK_PATIENCE:
        final_error = type(error)(f"{error} No worker could run the job for an hour.")
        final_error.__cause__ = error.__cause__
        return death(claim, Span(0, 0), final_error, "unknown_task")
    # The job is retried often at first, for the new half of a rolling deploy, then each minute.
    delay = min(max(waited / 4, 1), 60)
    has_news = isinstance(error, UnknownType) or registry.is_broken_import(error)
    failure = describe(error) if has_news else None
    return Setback(claim.id, claim.number, "unknown_task", delay, failure=failure)


def after_outage(claim: Claim, error: BaseException, started: int | None) -> Setback:
    """The database kept the job from running. The delay doubles with each claim in vain."""
    in_vain = min(max(claim.number - claim.attempt, 0), 10)
    delay = min(2.0**in_vain, _LONGEST_OUTAGE_DELAY) * random.uniform(0.5, 1)
    failure = failure_of(claim, error)
    return Setback(claim.id, claim.number, "unstarted", delay, started, None, failure)


def after_failed_query(
    claim: Claim, error: BaseException, cause: BaseException, started: int
) -> Setback | None:
    """The database failed under the task's own query. None if that has happened too often."""
    past = claim.past
    kind = (class_path(Outage), past.redrives)
    count = 1 + sum((one.error_class, one.redrives) == kind for one in read_failures(past.failures))
    if count > _FREE_OUTAGES:
        return None
    # Without the count in it, the store would take the message for a repeat and not record it.
    outage = Outage(f"The database failed the task's query ({count} of {_FREE_OUTAGES}): {cause}")
    outage.__cause__ = error
    return after_outage(claim, outage, started)


def cut_off_error(cause: BaseException) -> WorkerLost:
    error = WorkerLost("The signal that stopped the worker may have ended the job's subprocess.")
    error.__cause__ = cause
    return error


def after_cut_off(claim: Claim, span: Span, error: BaseException, *, may_rerun: bool) -> Setback:
    if may_rerun:
        return Setback(claim.id, claim.number, "unstarted", started=span.started)
    return death(claim, span, error, "interrupted")


def after_crash(job: RunningJob, what_happened: str, revision: str | None = None) -> Setback:
    """The job was running beside others, or on a host that was lost as a whole."""
    if job.runs_once:
        failure = describe(WorkerLost(f"{what_happened}. The job may have done part of its work."))
        return Setback(job.id, job.claim, "dead", 0, 0, None, failure, "interrupted", revision)
    if job.crashes < CRASHES_BEFORE_SOLITUDE:
        failure = describe(WorkerLost(f"{what_happened}."))
        return Setback(job.id, job.claim, "crashed", 0, 0, None, failure, None, revision)
    return _blame_job(job, what_happened, "was the only such job on its host", "host", revision)


def after_own_crash(job: RunningJob, what_happened: str) -> Setback:
    return _blame_job(job, what_happened, "was running in a process of its own", "process", None)


def _blame_job(
    job: RunningJob, what_happened: str, how: str, victim: str, revision: str | None
) -> Setback:
    error = WorkerLost(
        f"{what_happened}. The job had been caught in {job.crashes} crashes and {how}, "
        f"so it is taken to be what kills its {victim}."
    )
    return Setback(job.id, job.claim, "dead", 0, 0, None, describe(error), "crashed", revision)
