"""Reasons for a job that is not ready yet. They make no query."""

from datetime import datetime, timedelta
from typing import Any

from djbus.conf.language import gettext as _
from djbus.exceptions import UnknownTask, UnknownType
from djbus.insight.base.reasons import OVERDUE_AFTER, Reason, error_text
from djbus.insight.base.wording import (
    Deadline,
    JobId,
    Moment,
    Name,
    Phrase,
    duration,
    last_word,
    number,
    say,
    with_full_stop,
)
from djbus.insight.jobs import chunks
from djbus.insight.jobs.reads import JobView
from djbus.insight.jobs.reasons import chain_reasons, limit_reasons, step_reasons
from djbus.insight.jobs.reasons.circumstances import Circumstances
from djbus.insight.jobs.steps import StepView
from djbus.tasks.execution.retry_policy import UNKNOWN_TASK_PATIENCE
from djbus.tasks.serialization.errors import class_path


def with_expiry(reason: Reason, expires_at: datetime, now: datetime) -> Reason:
    facts = {**reason.facts, "expires_at": expires_at}
    if expires_at <= now:
        phrase = say(_("Its time to start is up, so a scheduler will end it as expired."))
        return Reason("expired", phrase, facts)
    limit = say(_("Unless it has started, it expires %(when)s."), when=Moment(expires_at, now))
    return Reason(reason.code, reason.phrase + limit, facts)


def _is_overdue(job: JobView, world: Circumstances) -> bool:
    late = (world.now - job.run_at).total_seconds()
    return late >= (OVERDUE_AFTER if world.fleet.has_scheduler else 0)


def _timed(job: JobView, world: Circumstances, future: str, **parts: object) -> Phrase:
    """Fill in the `when` of `future`, or say that the job is overdue and why."""
    when = Moment(max(job.run_at, world.now + timedelta(microseconds=1)), world.now)
    if _is_overdue(job, world):
        if world.fleet.has_scheduler:
            late = _("It fell due %(when)s, but the scheduler has not made it ready. Read its log.")
        elif any(
            one.role == "scheduler" and one.status == "crashed" for one in world.fleet.members
        ):
            late = _("It fell due %(when)s, but the scheduler has crashed. See Processes for why.")
        else:
            late = _(
                "It fell due %(when)s, but no scheduler is running to make it ready. Start runbus."
            )
        return say(late, when=Moment(job.run_at, world.now))
    phrase, queue = say(future, when=when, **parts), world.queues[job.queue]
    if queue.pause and (queue.pause.until is None or queue.pause.until > job.run_at):
        return phrase + say(_("Its queue is paused, so it will wait then."))
    pause = world.paused_tasks.get(job.task)
    if pause and (pause.until is None or pause.until > job.run_at):
        if job.event:
            return phrase + say(_("Its subscriber is paused, so it will wait then."))
        return phrase + say(_("Its task is paused, so it will wait then."))
    pause = world.paused_keys.get(job.key("fair") or "")
    if pause and (pause.until is None or pause.until > job.run_at):
        return phrase + say(_("Its fair key is paused, so it will wait then."))
    if all(worker.status == "silent" for worker in queue.service.workers):
        return phrase + say(_("No live worker serves its queue."))
    return phrase


def scheduled(job: JobView, world: Circumstances) -> Reason:
    facts: dict[str, Any] = {"run_at": job.due_at}
    if job.step and job.cause == "sleeping":
        return Reason("sleeping", _sleeping(job, job.step, world), facts)
    if job.step and job.step.topics and job.cause == "waiting_for_event":
        return _waiting_for_event(job, job.step, world)
    if chunks.is_filling(job):
        pattern = _(
            "Waiting for its chunk to fill: %(n)s of %(size)s; starts %(when)s at the latest."
        )
        items, size = number(world.chunk_items.get(job.id, 1)), number(chunks.size_for(job))
        return Reason("filling_chunk", _timed(job, world, pattern, n=items, size=size), facts)
    if job.cause == "unknown_task" and job.unknown_since:
        facts["dead_at"] = job.unknown_since + timedelta(seconds=UNKNOWN_TASK_PATIENCE)
        end = max(facts["dead_at"], job.run_at)
        if end > world.now:
            outlook = _("Unless newer code is deployed, the job is dead %(when)s.")
        else:
            outlook = _("Unless newer code is deployed, the job is dead when it is next tried.")
        phrase = say(
            _("The workers' code has no such task, or the task does not take these arguments.")
        )
        if key := job.origin.get("deploy"):
            lack = _(
                "It was offered to a worker whose code is not that of the deploy task %(key)s."
            )
            phrase = say(lack, key=Name(key))
        elif (last := job.failure) and last.error_class == class_path(UnknownTask):
            phrase = say(_("A worker could not load its task: %(cause)s"), cause=last.message)
            facts.update(job.error_facts)
        elif last and last.error_class == class_path(UnknownType):
            phrase = say(_("A worker could not read a value: %(cause)s"), cause=last.message)
            facts.update(job.error_facts)
        phrase += say(outlook, when=Moment(end, world.now))
        return Reason("unknown_task", phrase, facts)
    if job.cause == "outage":
        pattern = _(
            "Its worker could not use the database, which cost it no attempt; "
            "it runs again %(when)s."
        )
        phrase = _timed(job, world, pattern)
        if job.failure:
            phrase += error_text(job.failure.message)
        return Reason("scheduled", phrase, {**job.error_facts, **facts})
    if job.cause == "snoozed":
        pattern = _("The task snoozed, spending no attempt; it runs again %(when)s.")
        return Reason("snoozed", _timed(job, world, pattern), facts)
    return Reason("scheduled", _timed(job, world, _("Scheduled to run %(when)s.")), facts)


def _sleeping(job: JobView, step: StepView, world: Circumstances) -> Phrase:
    if step.backfill:
        return _timed(job, world, _("Resting between pages; it goes on %(when)s."))
    if job.due_at is None:
        return _timed(job, world, _("Sleeping with no end, at step %(step)s."), step=step.title)
    pattern = _("Sleeping until %(until)s, at step %(step)s.")
    return _timed(job, world, pattern, until=Deadline(job.run_at, world.now), step=step.title)


def _waiting_for_event(job: JobView, step: StepView, world: Circumstances) -> Reason:
    waited = (world.now - step.started_at).total_seconds()
    if step.state == "open":
        pattern = _("Waiting %(time)s for an event on %(topics)s; a delayed one comes %(when)s.")
    elif job.due_at:
        pattern = _("Waiting %(time)s for an event on %(topics)s; gives up %(when)s.")
    else:
        pattern = _("Waiting %(time)s for an event on %(topics)s, with no timeout.")
    topics = step_reasons.topics_of(step)
    phrase = _timed(job, world, pattern, time=duration(max(waited, 1)), topics=topics)
    facts = {"run_at": job.due_at, "topics": step.topics, "waited": waited, "until": step.until}
    return Reason("waiting_for_event", phrase, facts)


def retrying(job: JobView, world: Circumstances) -> Reason:
    facts = {**job.error_facts, "run_at": job.run_at}
    failed = say(
        _("Attempt %(n)s of %(most)s failed with %(error)s"),
        n=number(job.attempts),
        most=job.attempts_limit,
        error=last_word(facts["error"]),
    )
    phrase = _timed(job, world, _("%(failed)s; next %(when)s."), failed=failed)
    if _is_overdue(job, world):
        phrase = with_full_stop(failed) + phrase
    return Reason("retrying", phrase, facts)


def blocked(job: JobView, world: Circumstances) -> Reason:
    pause = limit_reasons.of_pause(job, world)
    if job.waits_for_jobs and not pause:
        # Its limits are checked only once its dependencies have succeeded.
        reason = chain_reasons.waiting(job, world)
        if not world.queues[job.queue].pause:
            return reason
        paused = say(_("The queue of job %(job)s is paused too."), job=JobId(job.id))
        return Reason(reason.code, reason.phrase + paused, reason.facts)
    reason = (
        pause
        or limit_reasons.of_limits(job, world)
        or limit_reasons.about_to_wake(job, world.fleet.has_scheduler)
    )
    phrase = reason.phrase
    if job.waits_for_jobs:
        phrase += say(_("It also waits for other jobs."))
    if world.queues[job.queue].pause:
        phrase += say(_("Its queue is paused too."))
    if job.key("fair") in world.paused_keys:
        phrase += say(_("Its fair key is paused too."))
    return Reason(reason.code, phrase, reason.facts)
