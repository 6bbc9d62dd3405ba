"""Reasons for a job that a limit holds back, in the order that the claim checks limits."""

from datetime import datetime
from typing import Any

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.reasons import Reason
from djbus.insight.base.wording import Count, JobId, KeyName, Phrase, duration, listed, say
from djbus.insight.jobs.reads import JobView
from djbus.insight.jobs.reasons.circumstances import Circumstances
from djbus.insight.limits.holders import Holder, Holders, LimitUsage, rate_in_words, slots_in_words
from djbus.limits import names

_CODES = {"task": "task_paused", "order": "ordered_behind", "rate": "rate_limit"}


def of_pause(job: JobView, world: Circumstances) -> Reason | None:
    if (pause := world.paused_tasks.get(job.task)) is None:
        return None
    phrase = pause.sentence(world.now, "subscriber" if job.event else "task")
    return Reason(pause.code("task"), phrase, pause.facts())


def of_limits(job: JobView, world: Circumstances) -> Reason | None:
    if (usage := world.usage.get(job.id)) is None:
        return None
    head = world.holding(job.order_key).jobs
    if job.order_key and head and head[0].id != job.id:
        return _behind(job.order_key, head[0])
    slots, rate = job.key("concurrency"), job.key("rate")
    if slots and world.holding(slots).total + usage.ahead_for_slot >= (usage.size or 0):
        return _no_slot(job, slots, world.holding(slots), usage)
    if rate and usage.started + usage.ahead_for_rate >= (usage.starts or 0):
        return _no_rate(rate, usage, world.now)
    return None


def about_to_wake(job: JobView, has_scheduler: bool) -> Reason:
    """Explain a job that is still blocked, although its keys have room again."""
    kind, text = names.split(job.waits_on or "")
    name = job.key("concurrency") if kind == "line" else job.waits_on
    if kind == "task" and job.event:
        phrase = say(_("Its subscriber is no longer paused."))
    elif kind == "task":
        phrase = say(_("Its task is no longer paused."))
    else:
        phrase = say(_("There is room on %(key)s now."), key=KeyName(name or ""))
        text = names.split(name or "")[1]
    if has_scheduler:
        phrase += say(_("It is about to be woken."))
    else:
        phrase += say(_("No scheduler is running to wake it. Start runbus."))
    return Reason(_CODES.get(kind, "concurrency_limit"), phrase, {"key": text})


def _behind(name: str, holder: Holder) -> Reason:
    pattern = {
        "dead": _(
            "Behind job %(job)s on %(key)s, which is dead. Redrive or discard it, to let the "
            "others go on."
        ),
        "running": _("Behind job %(job)s on %(key)s, which is running."),
        "retrying": _("Behind job %(job)s on %(key)s, which is between attempts."),
        "scheduled": _("Behind job %(job)s on %(key)s, which is scheduled for later."),
        "sleeping": _("Behind job %(job)s on %(key)s, which is sleeping."),
        "waiting_for_event": _("Behind job %(job)s on %(key)s, which waits for an event."),
        "waiting_for_children": _("Behind job %(job)s on %(key)s, which waits for its child jobs."),
        "between_steps": _("Behind job %(job)s on %(key)s, which has begun and waits to go on."),
    }.get(
        holder.step_wait or holder.state,
        _("Behind job %(job)s on %(key)s, which has yet to start."),
    )
    facts = {"key": names.split(name)[1], "holders": [str(holder.id)], "holder_state": holder.state}
    return Reason("ordered_behind", say(pattern, job=JobId(holder.id), key=KeyName(name)), facts)


def _held_by(holders: Holders, size: int) -> Phrase:
    held = slots_in_words(holders.total, size)
    if not holders.total:
        return held
    pattern = ngettext("%(held)s by job %(ids)s", "%(held)s by jobs %(ids)s", holders.total)
    ids = listed([JobId(one.id) for one in holders.jobs], more=holders.total > len(holders.jobs))
    return say(pattern, held=held, ids=ids)


def _no_slot(job: JobView, name: str, holders: Holders, usage: LimitUsage) -> Reason:
    ahead = usage.ahead(usage.ahead_for_slot)
    held = _held_by(holders, usage.size or 0)
    phrase = _with_place(
        say(_("Waiting for %(key)s: %(held)s"), key=KeyName(name), held=held), ahead
    )
    if job.limits and job.limits.get("discard"):
        phrase += say(_("If that is still so when a worker comes to it, it is discarded."))
    facts: dict[str, Any] = {"key": names.split(name)[1], "limit": usage.size}
    facts.update(
        held=holders.total, holders=[str(one.id) for one in holders.jobs], ahead=ahead.value
    )
    return Reason("concurrency_limit", phrase, facts)


def _no_rate(name: str, usage: LimitUsage, now: datetime) -> Reason:
    ahead = usage.ahead(usage.ahead_for_rate)
    wait = max((usage.opens_at - now).total_seconds(), 0) if usage.opens_at else 0
    pattern = _("Rate limit %(key)s, %(rate)s: next start in about %(time)s")
    rate = rate_in_words(usage.starts or 0, usage.per or 0)
    phrase = say(pattern, key=KeyName(name), rate=rate, time=duration(max(wait, 1)))
    facts = {"key": names.split(name)[1], "limit": usage.starts, "per": usage.per}
    facts.update(started=usage.started, next_start_in=wait, ahead=ahead.value)
    return Reason("rate_limit", _with_place(phrase, ahead), facts)


def _with_place(phrase: Phrase, ahead: Count) -> Phrase:
    pattern = _("%(why)s; %(n)s ahead.") if ahead else _("%(why)s; it is next.")
    return say(pattern, why=phrase, n=ahead)
