"""A job's failed attempts, and the stack of the attempt that is running."""

from collections.abc import Sequence

from django.db.models import OuterRef, Subquery, TextField, Value
from django.db.models.functions import Coalesce

from djbus.conf.language import gettext as _
from djbus.insight.base.paging import PAGE_SIZE, Page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Moment, duration, number
from djbus.insight.jobs.reads import FINISHED, JobView, scrubbers
from djbus.models import FailedEvent, FinishedJob, Process

# A flood of discarded jobs must not make the overview read them all.
_MOST_SEARCHED = 1000


def failures_of(job: JobView, page: int, size: int = PAGE_SIZE) -> Page[FailedEvent]:
    """Read a page of the job's failed attempts, the newest first."""
    newest = FailedEvent.objects.filter(job_id=job.id).order_by("-claim")
    found: Page[FailedEvent] = Page.cut(newest, page, size)
    for failure in found.rows:
        failure.message = job.scrub(failure.message)
        failure.traceback = job.scrub(failure.traceback)
    return found


def given_back(job: JobView, failures: Sequence[FailedEvent]) -> set[int]:
    """The ids of those that spent an attempt, which the job's progress has since given back."""
    if not (job.steps and failures):
        return set()
    # An attempt that ended the job without failing counts among its attempts too.
    ended_without_error = job.state in FINISHED and job.cause != "discard_on"
    counted = max(job.attempts - (ended_without_error and job.process is not None), 0)
    spent = FailedEvent.objects.filter(job_id=job.id, redrives=job.redrives, spent=True)
    still = set(spent.order_by("-claim").values_list("id", flat=True)[:counted])
    return {one.id for one in failures if one.spent and one.redrives == job.redrives} - still


def headline(job: JobView, failure: FailedEvent) -> str:
    took = duration((failure.failed_at - failure.started_at).total_seconds(), exact=True)
    pattern = (
        _("Attempt %(n)s failed after %(time)s")
        if failure.spent
        else _("Attempt %(n)s was lost after %(time)s, and given back")
    )
    if job.key("chunk") and not failure.spent:
        pattern = _("Its chunk failed after %(time)s, which cost it no attempt")
    if not failure.attempt:
        pattern = _("Not started: a template of its subscriber does not fit the event")
    return pattern % {"n": number(failure.attempt), "time": took}


def recent_failures(snapshot: Snapshot, most: int) -> Sequence[FailedEvent]:
    """The newest failures, less those of jobs that `discard_on` ended.

    A failure whose job is gone has no message, as nothing tells which secrets it repeats.
    """
    newest = FailedEvent.objects.order_by("-id")
    cause = Subquery(FinishedJob.objects.filter(id=OuterRef("job_id")).values("cause"))
    searched = newest.filter(id__in=newest.values("id")[:_MOST_SEARCHED]).defer("traceback")
    found = list(
        searched.alias(cause=Coalesce(cause, Value(""), output_field=TextField())).exclude(
            cause="discard_on"
        )[:most]
    )
    by_job = scrubbers(snapshot, [failure.job_id for failure in found])
    for failure in found:
        scrub = by_job.get(failure.job_id)
        failure.message = scrub(failure.message) if scrub is not None else ""
    return found


def stack_of(snapshot: Snapshot, job: JobView) -> tuple[str, Moment] | None:
    """Return the stack last taken during this attempt. Its text is empty if none was given."""
    taken = Process.objects.filter(id=job.process, stacks_at__gte=job.started_at)
    for stacks, at in taken.values_list("stacks", "stacks_at"):
        return (stacks or {}).get(str(job.id), ""), Moment(at or snapshot.now, snapshot.now)
    return None
