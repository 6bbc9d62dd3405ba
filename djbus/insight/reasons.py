"""Why a job is in its state, and what happens next. Pure: everything it needs is given to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from djbus.insight import blocks
from djbus.insight.fleet import Fleet
from djbus.insight.jobs import JobView
from djbus.insight.keys import Keys
from djbus.insight.queues import QueueState
from djbus.insight.wording import (
    Count,
    JobId,
    KeyName,
    Moment,
    Name,
    Phrase,
    amount,
    duration,
    last_word,
    number,
    say,
)
from djbus.tasks.verdicts import CRASHES_BEFORE_SOLITUDE, UNKNOWN_TASK_PATIENCE

# A scheduler that leaves a due job for this long is not doing its work.
OVERDUE_AFTER = 60.0

Verdict = Literal["ok", "degraded", "stalled"]


@dataclass(frozen=True)
class Reason:
    """`code` and `facts` are for programs; `str(reason)` is the sentence."""

    code: str
    phrase: Phrase = field(repr=False, compare=False)
    facts: dict[str, Any]

    def __str__(self) -> str:
        return str(self.phrase)


def finding(verdict: Verdict, code: str, phrase: Phrase, **facts: Any) -> Reason:
    """A reason for the verdict on the whole bus."""
    return Reason(code, phrase, {"verdict": verdict, **facts})


@dataclass(frozen=True)
class Circumstances:
    now: datetime
    fleet: Fleet
    queues: Mapping[str, QueueState]
    # For each ready job, the jobs before it in its queue.
    ahead: Mapping[int, Count]
    keys: Keys


def reason_for(job: JobView, world: Circumstances) -> Reason:
    explain = {
        "ready": _ready,
        "scheduled": _scheduled,
        "retrying": _retrying,
        "blocked": _blocked,
        "running": _running,
        "succeeded": _succeeded,
        "dead": _dead,
    }.get(job.state, _dropped)
    reason = explain(job, world)
    if job.expires_at and job.state != "running":
        reason = _with_expiry(reason, job.expires_at, world.now)
    reason.facts.update(state=job.state, queue=job.queue, task=job.task)
    return reason


def _with_expiry(reason: Reason, expires_at: datetime, now: datetime) -> Reason:
    facts = {**reason.facts, "expires_at": expires_at}
    if expires_at <= now:
        phrase = say(_("Its time to start is up, so a scheduler will end it as expired."))
        return Reason("expired", phrase, facts)
    limit = say(_("Unless it has started, it expires %(when)s."), when=Moment(expires_at, now))
    return Reason(reason.code, reason.phrase + limit, facts)


def _ready(job: JobView, world: Circumstances) -> Reason:
    queue, ahead = world.queues[job.queue], world.ahead[job.id]
    facts: dict[str, Any] = {"ahead": ahead.value, "ahead_capped": ahead.more}
    if pause := queue.pause:
        facts.update(paused_at=pause.at, until=pause.until, by=pause.by, reason=pause.reason)
    elif block := blocks.of_pause(job, world.keys, world.now):
        return Reason(*block)
    if obstacle := queue.obstacle():
        return Reason(queue.hindrance, obstacle, facts)
    # It is ready only because no claim has come to it yet.
    if block := blocks.of_limits(job, world.keys, world.now):
        return Reason(*block)

    eta = ahead.value / queue.pace if queue.pace and ahead else None
    facts.update(threads=queue.service.threads, idle_threads=queue.service.idle, starts_in=eta)
    busy = queue.hindrance == "workers_busy"
    if not ahead:
        turn = say(
            _("It is next in its queue.")
            if busy
            else _("It is next in its queue, and a thread is free.")
        )
    else:
        turn = say(ngettext("%(n)s job ahead", "%(n)s jobs ahead", ahead.value), n=ahead)
        if eta is None:
            pattern = "%(ahead)s."
        elif ahead.more:
            pattern = _("%(ahead)s; should start in more than %(time)s.")
        else:
            pattern = _("%(ahead)s; should start in about %(time)s.")
        turn = say(pattern, ahead=turn, time=duration(max(eta or 0, 1)))
    return Reason(queue.hindrance, (queue.all_busy() + turn if busy else turn) + _scars(job), facts)


def _scars(job: JobView) -> Phrase | None:
    if not job.crashes:
        return None
    pattern = ngettext(
        "It was caught in %(n)s crash, which cost it no attempt.",
        "It was caught in %(n)s crashes, so it runs in a process of its own.",
        job.crashes,
    )
    return say(pattern, n=job.crashes)


def _is_overdue(job: JobView, world: Circumstances) -> bool:
    late = (world.now - job.run_at).total_seconds()
    return late >= (OVERDUE_AFTER if world.fleet.has_scheduler else 0)


def _timed(job: JobView, world: Circumstances, future: str, **parts: object) -> Phrase:
    """`future` has a place for `when`. Once that has passed, only a scheduler is missing."""
    when = Moment(max(job.run_at, world.now + timedelta(microseconds=1)), world.now)
    if _is_overdue(job, world):
        if world.fleet.has_scheduler:
            late = _("It fell due %(when)s, but the scheduler has not made it ready. Read its log.")
        else:
            late = _(
                "It fell due %(when)s, but no scheduler is running to make it ready. Start runbus."
            )
        return say(late, when=Moment(job.run_at, world.now))
    phrase, queue = say(future, when=when, **parts), world.queues[job.queue]
    if queue.pause and (queue.pause.until is None or queue.pause.until > job.run_at):
        return phrase + say(_("Its queue is paused, so it will wait then."))
    pause = world.keys.paused_tasks.get(job.task)
    if pause and (pause.until is None or pause.until > job.run_at):
        return phrase + say(_("Its task is paused, so it will wait then."))
    if all(worker.status == "silent" for worker in queue.service.workers):
        return phrase + say(_("No live worker serves its queue."))
    return phrase


def _scheduled(job: JobView, world: Circumstances) -> Reason:
    facts: dict[str, Any] = {"run_at": job.run_at}
    if job.cause == "unknown_task" and job.unknown_since:
        facts["dead_at"] = job.unknown_since + timedelta(seconds=UNKNOWN_TASK_PATIENCE)
        end = max(facts["dead_at"], job.run_at)
        if end > world.now:
            fate = _("Unless newer code is deployed, the job is dead %(when)s.")
        else:
            fate = _("Unless newer code is deployed, the job is dead when it is next tried.")
        phrase = say(
            _("The workers' code has no such task, or the task does not take these arguments.")
        )
        if key := job.origin.get("deploy"):
            lack = _(
                "It was offered to a worker whose code is not that of the deploy task %(key)s."
            )
            phrase = say(lack, key=Name(key))
        phrase += say(fate, when=Moment(end, world.now))
        return Reason("unknown_task", phrase, facts)
    if job.cause == "snoozed":
        pattern = _("The task snoozed, spending no attempt; it runs again %(when)s.")
        return Reason("snoozed", _timed(job, world, pattern), facts)
    return Reason("scheduled", _timed(job, world, _("Scheduled to run %(when)s.")), facts)


def _error_facts(job: JobView) -> dict[str, Any]:
    error, message = job.failure[:2] if job.failure else ("", "")
    attempts = {"attempt": job.attempts, "max_attempts": job.max_attempts}
    return {"error": error, "message": message, **attempts}


def _retrying(job: JobView, world: Circumstances) -> Reason:
    facts = {**_error_facts(job), "run_at": job.run_at}
    failed = say(
        _("Attempt %(n)s of %(most)s failed with %(error)s"),
        n=number(job.attempts),
        most=number(job.max_attempts),
        error=last_word(facts["error"]),
    )
    phrase = _timed(job, world, _("%(failed)s; next %(when)s."), failed=failed)
    if _is_overdue(job, world):
        phrase = say("%(failed)s.", failed=failed) + phrase
    return Reason("retrying", phrase, facts)


def _blocked(job: JobView, world: Circumstances) -> Reason:
    code, phrase, facts = (
        blocks.of_pause(job, world.keys, world.now)
        or blocks.of_limits(job, world.keys, world.now)
        or blocks.of_last_verdict(job, world.fleet.has_scheduler)
    )
    if world.queues[job.queue].pause:
        phrase += say(_("Its queue is paused too."))
    return Reason(code, phrase, facts)


def _running(job: JobView, world: Circumstances) -> Reason:
    worker = world.fleet.by_id.get(job.process or "")
    host = worker.host if worker else (job.process or "").partition(":")[0]
    seconds = (world.now - (job.started_at or world.now)).total_seconds()
    facts: dict[str, Any] = {"process": job.process, "host": host, "seconds": seconds}
    facts.update(attempt=job.attempts + 1, max_attempts=job.max_attempts)
    if worker is None or worker.status == "silent":
        lost = say(_("Its worker on %(host)s has stopped answering."), host=host)
        if not world.fleet.has_scheduler:
            fate = _("Nothing will rescue the job until a runbus is started.")
        elif job.crashes >= CRASHES_BEFORE_SOLITUDE:
            fate = _("After so many crashes the job is taken for the cause, and is about to die.")
        else:
            fate = _("The job is about to be rescued, and runs again with no attempt spent.")
        return Reason("worker_lost", lost + say(fate), facts)

    phrase = say(_("Running for %(time)s on %(host)s"), time=duration(seconds), host=host)
    if progress := worker.progress.get(str(job.id)):
        done, total, note = progress
        facts.update(done=done, total=total, note=note)
        pattern = (
            _("%(run)s, %(done)s done") if total is None else _("%(run)s, %(done)s of %(all)s")
        )
        phrase = say(pattern, run=phrase, done=amount(done), all=amount(total or 0))
        phrase = say("%(run)s: %(note)s", run=phrase, note=note.rstrip(".")) if note else phrase
    phrase = say("%(run)s.", run=phrase)
    if worker.draining:
        phrase += say(_("Its worker is shutting down; if it is cut off, it runs again."))
    return Reason("running", phrase, facts)


def _succeeded(job: JobView, world: Circumstances) -> Reason:
    finished = job.finished_at or world.now
    seconds = (finished - (job.started_at or finished)).total_seconds()
    if job.attempts > 1:
        pattern = _("Succeeded %(when)s, in %(time)s, at attempt %(n)s.")
    else:
        pattern = _("Succeeded %(when)s, in %(time)s.")
    took = duration(seconds, exact=True)
    phrase = say(pattern, when=Moment(finished, world.now), time=took, n=number(job.attempts))
    facts = {"finished_at": finished, "seconds": seconds, "attempt": job.attempts}
    return Reason("succeeded", phrase, facts)


def _dropped(job: JobView, world: Circumstances) -> Reason:
    when = Moment(job.finished_at or world.now, world.now)
    facts = {"finished_at": job.finished_at, "by": job.ended_by, "cause": job.cause}
    if job.cause == "key_full":
        full = _("Discarded %(when)s, as every slot of %(key)s was taken. It will not run.")
        return Reason(
            job.state, say(full, when=when, key=KeyName(job.key("concurrency") or "")), facts
        )
    pattern = {
        ("cancelled", True): _("Cancelled by %(by)s %(when)s. It will not run."),
        ("cancelled", False): _("Cancelled %(when)s. It will not run."),
        ("expired", False): _("Expired %(when)s, as it had not started in time. It will not run."),
        ("discarded", True): _("Discarded by %(by)s %(when)s. It will not run."),
        ("discarded", False): _("Discarded %(when)s. It will not run."),
    }[job.state, bool(job.ended_by)]
    return Reason(job.state, say(pattern, by=job.ended_by, when=when), facts)


def cause_of_death(cause: str | None, error_class: str, attempts: int | None = None) -> Phrase:
    if attempts is None:
        exhausted = _("The last attempt failed with %(error)s.")
    else:
        exhausted = ngettext(
            "Its only attempt failed with %(error)s.",
            "All %(n)s attempts failed, the last with %(error)s.",
            attempts,
        )
    pattern = {
        "not_retryable": _("Failed with %(error)s, which the task does not retry on."),
        "aborted": _("The task gave up, by raising %(error)s."),
        "crashed": _("It kept killing its process, even when it ran alone."),
        "unknown_task": _("No worker had the task, or took these arguments, for an hour."),
        "unstorable_result": _("The task ran to its end, but its result cannot be stored."),
    }.get(cause or "", exhausted)
    return say(pattern, error=last_word(error_class), n=number(attempts or 0))


def _dead(job: JobView, world: Circumstances) -> Reason:
    facts = {**_error_facts(job), "cause": job.cause, "redrives": job.redrives}
    facts["finished_at"] = job.finished_at
    phrase = cause_of_death(job.cause, facts["error"], job.attempts)
    if job.redrives:
        pattern = ngettext("Redriven once before.", "Redriven %(n)s times before.", job.redrives)
        phrase += say(pattern, n=number(job.redrives))
    when = Moment(job.finished_at or world.now, world.now)
    phrase += say(_("It died %(when)s, and waits to be redriven or discarded."), when=when)
    if job.order_key:
        phrase += say(_("Until then, later jobs on %(key)s wait."), key=KeyName(job.order_key))
    for twin in world.keys.holding(job.key("unique")).jobs:
        facts["twin"] = str(twin.id)
        pattern = _("It cannot be redriven while job %(job)s holds its unique key.")
        phrase += say(pattern, job=JobId(twin.id))
    return Reason("dead", phrase, facts)
