"""Reasons for a job that is running or has ended. They make no query."""

from typing import Any

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.exceptions import UnknownType
from djbus.insight.base.reasons import Reason, cause_of_death, error_text
from djbus.insight.base.wording import (
    BatchId,
    JobId,
    KeyName,
    Moment,
    amount,
    duration,
    last_word,
    number,
    say,
    with_full_stop,
)
from djbus.insight.jobs.reads import JobView
from djbus.insight.jobs.reasons import chain_reasons, step_reasons
from djbus.insight.jobs.reasons.circumstances import Circumstances
from djbus.limits import names
from djbus.store.mail import MAIL_TASK
from djbus.tasks.execution.retry_policy import CRASHES_BEFORE_SOLITUDE
from djbus.tasks.registry import BROKEN_IMPORT
from djbus.tasks.serialization.errors import class_path


def running(job: JobView, world: Circumstances) -> Reason:
    worker = world.fleet.by_id.get(job.process or "")
    host = worker.host if worker else (job.process or "").partition(":")[0]
    seconds = (world.now - (job.started_at or world.now)).total_seconds()
    facts: dict[str, Any] = {"process": job.process, "host": host, "seconds": seconds}
    facts.update(attempt=job.attempts + 1, max_attempts=job.max_attempts)
    if worker is None or worker.status == "silent":
        lost = say(_("Its worker on %(host)s has stopped answering."), host=host)
        if not world.fleet.has_scheduler:
            outlook = _("Nothing will rescue the job until a runbus is started.")
        elif job.key("once"):
            outlook = _("Its task never reruns by itself, so the job is about to die.")
        elif job.crashes >= CRASHES_BEFORE_SOLITUDE:
            outlook = _(
                "After so many crashes the job is taken for the cause, and is about to die."
            )
        else:
            outlook = _("The job is about to be rescued, and runs again with no attempt spent.")
        return Reason("worker_lost", lost + say(outlook), facts)

    if job.ended_by is not None:
        asked = (
            _("Cancelled by %(by)s, and still running on %(host)s.")
            if job.ended_by
            else _("Cancelled, and still running on %(host)s.")
        )
        phrase = say(asked, by=job.ended_by, host=host)
        phrase += say(
            _("If it does not stop, it is interrupted, and at last its process is ended.")
        )
        return Reason("cancelling", phrase, {**facts, "by": job.ended_by or None})
    phrase = say(_("Running for %(time)s on %(host)s"), time=duration(seconds), host=host)
    step = step_reasons.step_of(job, world)
    if not (step and step.backfill) and (progress := worker.progress.get(str(job.id))):
        done, total, note = progress
        # A worker of the first release stores a note with any secrets that it repeats.
        note = job.scrub(note)
        facts.update(done=done, total=total, note=note)
        pattern = (
            _("%(run)s, %(done)s done") if total is None else _("%(run)s, %(done)s of %(all)s")
        )
        phrase = say(pattern, run=phrase, done=amount(done), all=amount(total or 0))
        phrase = say("%(run)s: %(note)s", run=phrase, note=note.rstrip(".")) if note else phrase
    phrase = with_full_stop(phrase)
    if worker.condition == "stuck" or worker.condition.startswith("max_"):
        phrase += say(_("Its worker is being replaced, and exits once its jobs have ended."))
    elif worker.draining and job.key("once"):
        phrase += say(_("Its worker is shutting down; if it is cut off, it is dead."))
    elif worker.draining:
        phrase += say(_("Its worker is shutting down; if it is cut off, it runs again."))
    return Reason("running", phrase, facts)


def succeeded(job: JobView, world: Circumstances) -> Reason:
    finished = job.finished_at or world.now
    seconds = (finished - (job.started_at or finished)).total_seconds()
    if job.ended_by is not None:
        pattern = _("Marked as handled by %(by)s %(when)s, without running.")
    elif job.steps:
        # `seconds` covers only its last stretch of running.
        pattern = ngettext(
            "Succeeded %(when)s, after %(steps)s step.",
            "Succeeded %(when)s, after %(steps)s steps.",
            job.steps,
        )
    elif job.attempts > 1:
        pattern = _("Succeeded %(when)s, in %(time)s, at attempt %(n)s.")
    else:
        pattern = _("Succeeded %(when)s, in %(time)s.")
    took = duration(seconds, exact=True)
    phrase = say(
        pattern,
        when=Moment(finished, world.now),
        time=took,
        steps=number(job.steps),
        n=number(job.attempts),
        by=job.ended_by,
    )
    facts = {"finished_at": finished, "seconds": seconds, "attempt": job.attempts}
    return Reason("succeeded", phrase, facts)


def dropped(job: JobView, world: Circumstances) -> Reason:
    when = Moment(job.finished_at or world.now, world.now)
    facts: dict[str, Any] = {"finished_at": job.finished_at, "by": job.ended_by, "cause": job.cause}
    if job.state == "cancelled" and job.process and job.started_at and job.finished_at:
        facts["seconds"] = seconds = (job.finished_at - job.started_at).total_seconds()
        reason = _dropped(job, world, when, facts)
        attempt = _("Attempt %(n)s had run for %(time)s.")
        ran = say(attempt, n=number(job.attempts), time=duration(seconds, exact=True))
        return Reason(reason.code, reason.phrase + ran, reason.facts)
    return _dropped(job, world, when, facts)


def _dropped(job: JobView, world: Circumstances, when: Moment, facts: dict[str, Any]) -> Reason:
    if job.cause == "dependency":
        return chain_reasons.cancelled(job, world)
    if job.cause == "parent":
        with_parent = (
            _("Discarded %(when)s, as its parent, job %(job)s, no longer waits for it.")
            if job.state == "discarded"
            else _("Cancelled %(when)s, as its parent, job %(job)s, no longer waits for it.")
        )
        return Reason(job.state, say(with_parent, when=when, job=JobId(job.parent or 0)), facts)
    if job.cause == "batch":
        with_batch = (
            _("Cancelled by %(by)s %(when)s, with its batch %(batch)s. It will not run.")
            if job.ended_by
            else _("Cancelled %(when)s, with its batch %(batch)s. It will not run.")
        )
        phrase = say(with_batch, by=job.ended_by, when=when, batch=BatchId(job.batch or 0))
        return Reason(job.state, phrase, {**facts, "batch": str(job.batch)})
    if job.cause == "discard_on":
        facts |= job.error_facts
        needless = _(
            "Discarded %(when)s, as it raised %(error)s, which for this task means that the job "
            "is no longer needed."
        )
        return Reason(
            job.state, say(needless, when=when, error=last_word(job.error_facts["error"])), facts
        )
    if job.cause == "key_full":
        name = job.key("concurrency") or ""
        full = _("Discarded %(when)s, as every slot of %(key)s was taken. It will not run.")
        phrase = say(full, when=when, key=KeyName(name))
        return Reason(job.state, phrase, {**facts, "key": names.split(name)[1]})
    if "seconds" in facts:
        pattern = (
            _("Cancelled by %(by)s %(when)s, as it ran.")
            if job.ended_by
            else _("Cancelled %(when)s, as it ran.")
        )
        return Reason(job.state, say(pattern, by=job.ended_by, when=when), facts)
    pattern = {
        ("cancelled", True): _("Cancelled by %(by)s %(when)s. It will not run."),
        ("cancelled", False): _("Cancelled %(when)s. It will not run."),
        ("expired", False): _("Expired %(when)s, as it had not started in time. It will not run."),
        ("discarded", True): _("Discarded by %(by)s %(when)s. It will not run."),
        ("discarded", False): _("Discarded %(when)s. It will not run."),
    }[job.state, bool(job.ended_by)]
    return Reason(job.state, say(pattern, by=job.ended_by, when=when), facts)


def dead(job: JobView, world: Circumstances) -> Reason:
    facts = {**job.error_facts, "cause": job.cause, "redrives": job.redrives}
    facts["finished_at"] = job.finished_at
    phrase = cause_of_death(job.cause, facts["error"], job.attempts)
    if job.cause == "unknown_task" and BROKEN_IMPORT in facts["message"]:
        phrase = say(_("A worker could not load its task: %(cause)s"), cause=facts["message"])
    elif job.cause == "unknown_task" and facts["error"] == class_path(UnknownType):
        phrase = say(_("A worker could not read a value: %(cause)s"), cause=facts["message"])
    elif job.cause == "row_deleted" or job.task == MAIL_TASK:
        phrase += error_text(facts["message"])
    if job.redrives:
        pattern = ngettext("Redriven once before.", "Redriven %(n)s times before.", job.redrives)
        phrase += say(pattern, n=number(job.redrives))
    when = Moment(job.finished_at or world.now, world.now)
    phrase += say(_("It died %(when)s, and waits to be redriven or discarded."), when=when)
    if job.order_key:
        facts["key"] = names.split(job.order_key)[1]
        phrase += say(_("Until then, later jobs on %(key)s wait."), key=KeyName(job.order_key))
    for duplicate in world.holding(job.key("unique")).jobs:
        facts["twin"] = str(duplicate.id)
        pattern = _("It cannot be redriven while job %(job)s holds its unique key.")
        phrase += say(pattern, job=JobId(duplicate.id))
    return Reason("dead", phrase, facts)
