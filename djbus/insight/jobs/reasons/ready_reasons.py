"""Reasons for a job that is ready. They make no query."""

from datetime import timedelta
from typing import Any

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.reasons import Reason
from djbus.insight.base.wording import Count, Moment, Phrase, QueueName, duration, say
from djbus.insight.jobs.reads import JobView
from djbus.insight.jobs.reasons import limit_reasons, turns
from djbus.insight.jobs.reasons.circumstances import Circumstances
from djbus.insight.jobs.reasons.turns import Turn
from djbus.limits import names


def ready(job: JobView, world: Circumstances) -> Reason:
    queue, turn = world.queues[job.queue], world.turns[job.id]
    facts = _facts(job, turn)
    if pause := queue.pause:
        facts.update(pause.facts())
    elif block := limit_reasons.of_pause(job, world):
        return block
    elif pause := world.paused_keys.get(job.key("fair") or ""):
        facts["fair_key"] = _shown(job, job.key("fair"))
        whose = say(_("Its fair key is %(key)s."), key=facts["fair_key"])
        return Reason("key_paused", whose + pause.sentence(world.now, "key"), facts | pause.facts())
    if obstacle := queue.obstacle():
        return Reason(queue.reason_code, obstacle, facts)
    # A job over its limit stays ready until a claim reaches it and blocks it.
    if block := limit_reasons.of_limits(job, world):
        return block

    waited = max((world.now - job.run_at).total_seconds(), 0)
    service, later = queue.service.after(waited), queue.service.not_before(waited)
    expected = turn.expected(queue.depth)
    eta = expected.value / queue.pace if queue.pace and expected else None
    facts.update(threads=service.threads, idle_threads=service.idle, starts_in=eta)
    standby = None
    if later.healthy and not service.idle:
        at = job.run_at + timedelta(seconds=later.standby)
        facts.update(standby=later.standby, standby_at=at)
        standby = say(_("A standby worker may take it %(when)s."), when=Moment(at, world.now))
    if not service.healthy:
        facts["starts_in"] = max(eta or 0, later.standby - waited)
        return Reason("waiting_for_standby", queue.only_standby() + standby, facts)
    phrase = _place(job, turn, eta, is_at_least=expected.more, has_thread=service.idle > 0)
    if not service.idle:
        phrase = queue.all_busy(service) + phrase + standby
    code = "waiting_turn" if service.idle else "workers_busy"
    return Reason(code, phrase + _past_crashes(job), facts)


def _facts(job: JobView, turn: Turn) -> dict[str, Any]:
    facts: dict[str, Any] = {"ahead": turn.ahead.value, "ahead_capped": turn.ahead.more}
    if turn.own is not None:
        facts.update(
            fair_key=_shown(job, turns.key_of(job)), weight=turn.weight, ahead_in_key=turn.own.value
        )
        facts.update(other_keys=len(turn.others), other_keys_capped=turn.has_more_others)
    return facts


def _shown(job: JobView, name: str | None) -> str | None:
    return job.scrub.in_key(names.split(name)[1]) if name else None


def _place(
    job: JobView, turn: Turn, eta: float | None, *, is_at_least: bool, has_thread: bool
) -> Phrase:
    if (key := _shown(job, turns.key_of(job))) is not None:
        clauses = _in_key(key, turn, QueueName(job.queue))
    elif turn.others:
        clauses = _without_key(turn, QueueName(job.queue))
    elif ahead := turn.ahead:
        clauses = [say(ngettext("%(n)s job ahead", "%(n)s jobs ahead", ahead.value), n=ahead)]
    elif has_thread:
        return say(_("It is next in its queue, and a thread is free."))
    else:
        return say(_("It is next in its queue."))
    if turn.before and (key is not None or turn.others):
        pattern = ngettext(
            "%(n)s more urgent job goes first", "%(n)s more urgent jobs go first", turn.before.value
        )
        clauses.append(say(pattern, n=turn.before))
    place = clauses[0]
    for clause in clauses[1:]:
        place = say(_("%(a)s; %(b)s"), a=place, b=clause)
    if eta is None:
        pattern = "%(ahead)s."
    elif is_at_least:
        pattern = _("%(ahead)s; should start in more than %(time)s.")
    else:
        pattern = _("%(ahead)s; should start in about %(time)s.")
    return say(pattern, ahead=place, time=duration(max(eta or 0, 1)))


def _in_key(key: str, turn: Turn, queue: QueueName) -> list[Phrase]:
    pattern = _("It is the next of %(key)s's jobs")
    if turn.own:
        pattern = ngettext(
            "%(n)s of %(key)s's jobs is ahead", "%(n)s of %(key)s's jobs are ahead", turn.own.value
        )
    clauses = [say(pattern, n=turn.own, key=key)]
    if others := Count(len(turn.others), turn.has_more_others):
        pattern = ngettext(
            "%(key)s shares %(queue)s with %(n)s other",
            "%(key)s shares %(queue)s with %(n)s others",
            others.value,
        )
        clauses.append(say(pattern, key=key, queue=queue, n=others))
    return clauses


def _without_key(turn: Turn, queue: QueueName) -> list[Phrase]:
    place = _("It is the next of the jobs without a key")
    if turn.own:
        place = ngettext(
            "%(n)s job without a key is ahead", "%(n)s jobs without a key are ahead", turn.own.value
        )
    others = Count(len(turn.others), turn.has_more_others)
    sharing = ngettext(
        "such jobs share %(queue)s with %(n)s fair key",
        "such jobs share %(queue)s with %(n)s fair keys",
        others.value,
    )
    return [say(place, n=turn.own), say(sharing, queue=queue, n=others)]


def _past_crashes(job: JobView) -> Phrase | None:
    if not job.crashes:
        return None
    pattern = ngettext(
        "It was caught in %(n)s crash, which cost it no attempt.",
        "It was caught in %(n)s crashes, so it runs in a process of its own.",
        job.crashes,
    )
    return say(pattern, n=job.crashes)
