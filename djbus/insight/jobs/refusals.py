"""Why an action passed over jobs that were in the right state for it."""

from typing import Any

from django.db.models import Count, Min, QuerySet

from djbus import actions
from djbus.actions import JobAction
from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.wording import JobId, Phrase, number, say
from djbus.insight.jobs.selections import Selection
from djbus.models import DeadJob, Job
from djbus.store.mail import MAIL_TASK


def explain(action: JobAction, chosen: Selection) -> Phrase | None:
    """Call it after the action, as it looks at the jobs that are left."""
    if MAIL_TASK in chosen.spared:
        return say(_("Queued mail cannot be edited, nor sent again once its job has finished."))
    if chosen.spared:
        return say(_("That is not for deliveries. Use Replay or Edit and retry, on their event."))
    if action is actions.RUN_NOW:
        return waiting_for_events(chosen.jobs)
    if action is actions.REDRIVE:
        return _unfit(chosen.jobs)
    return _duplicate(chosen.jobs) if action is actions.ENQUEUE_AGAIN else None


def already_first(chosen: Selection) -> Phrase | None:
    """Call it after a "Run now" that moved no job."""
    if not chosen.jobs.filter(state="ready").exists():
        return None
    return say(_("The chosen jobs that are ready are as far ahead in line as they can go."))


def waiting_for_events(jobs: QuerySet[Any]) -> Phrase | None:
    waiting = jobs.filter(state="scheduled", cause="waiting_for_event")
    count, first = waiting.aggregate(count=Count("id"), first=Min("id")).values()
    if not count:
        return None
    pattern = ngettext(
        "Job %(job)s waits for an event, and so cannot be run now. Publish that event, from the "
        "job's page or with “bus publish”, or cancel the job.",
        "%(n)s jobs wait for events, and so cannot be run now. The first is %(job)s. Publish those "
        "events, from each job's page or with “bus publish”, or cancel the jobs.",
        count,
    )
    return say(pattern, n=number(count), job=JobId(first))


def _unfit(jobs: QuerySet[Any]) -> Phrase | None:
    unfit = jobs.filter(cause=DeadJob.Cause.UNFIT_EVENT).order_by("id")
    if (first := unfit.values_list("id", flat=True).first()) is None:
        return None
    count = unfit.count()
    pattern = ngettext(
        "Delivery %(job)s stayed dead, as its subscriber still cannot take that event.",
        "%(n)s deliveries stayed dead, as their subscribers still cannot take those events. "
        "The first is %(job)s.",
        count,
    )
    advice = _("Mend the subscriber's templates, or use Edit and retry.")
    return say(pattern, n=number(count), job=JobId(first)) + say(advice)


def _duplicate(jobs: QuerySet[Any]) -> Phrase | None:
    keyed = jobs.filter(limits__has_key="unique").order_by("id")
    by_key = {limits["unique"]: job for job, limits in keyed.values_list("id", "limits")[:1000]}
    # The oldest holder, since the copies that were just made hold keys too.
    if holder := Job.objects.filter(unique_key__in=by_key).order_by("id").first():
        pattern = _("Job %(twin)s holds the unique key of job %(job)s.")
        return say(pattern, job=JobId(by_key[holder.unique_key]), twin=JobId(holder.id))
    return None
