"""Which limit holds a job back, in the order that the claim tries them. Pure."""

from datetime import datetime
from typing import Any, NamedTuple

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.wording import Count, JobId, KeyName, Phrase, duration, listed, number, say
from djbus.insight.jobs.reads import JobView
from djbus.insight.limits.holders import Holders, Keys, Standing
from djbus.limits import names

_CODES = {"task": "task_paused", "order": "ordered_behind", "rate": "rate_limit"}


class Block(NamedTuple):
    code: str
    phrase: Phrase
    facts: dict[str, Any]


def of_pause(job: JobView, keys: Keys, now: datetime) -> Block | None:
    if (pause := keys.paused_tasks.get(job.task)) is None:
        return None
    facts = {"paused_at": pause.at, "until": pause.until, "by": pause.by, "reason": pause.reason}
    phrase = pause.sentence(now, "subscriber" if job.event else "task")
    return Block(pause.code("task"), phrase, facts)


def of_limits(job: JobView, keys: Keys, now: datetime) -> Block | None:
    if (standing := keys.standings.get(job.id)) is None:
        return None
    turn = keys.holding(job.order_key).jobs
    if job.order_key and turn and turn[0].id != job.id:
        return _behind(job.order_key, turn[0].id, turn[0].state)
    slots, rate = job.key("concurrency"), job.key("rate")
    if slots and keys.holding(slots).total + standing.ahead_for_slot >= (standing.size or 0):
        return _no_slot(job, slots, keys.holding(slots), standing)
    if rate and standing.started + standing.ahead_for_rate >= (standing.starts or 0):
        return _no_rate(rate, standing, now)
    return None


def of_last_verdict(job: JobView, has_scheduler: bool) -> Block:
    """For a blocked job whose keys have room by now."""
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
    return Block(_CODES.get(kind, "concurrency_limit"), phrase, {"key": text})


def _behind(name: str, holder: int, state: str) -> Block:
    pattern = {
        "dead": _(
            "Behind job %(job)s on %(key)s, which is dead. Redrive or discard it, to let the "
            "others go on."
        ),
        "running": _("Behind job %(job)s on %(key)s, which is running."),
        "retrying": _("Behind job %(job)s on %(key)s, which is between attempts."),
        "scheduled": _("Behind job %(job)s on %(key)s, which is scheduled for later."),
    }.get(state, _("Behind job %(job)s on %(key)s, which has yet to start."))
    facts = {"key": names.split(name)[1], "holders": [str(holder)], "holder_state": state}
    return Block("ordered_behind", say(pattern, job=JobId(holder), key=KeyName(name)), facts)


def slots_in_words(held: int, size: int) -> Phrase:
    pattern = ngettext("%(n)s of %(size)s slot held", "%(n)s of %(size)s slots held", size)
    return say(pattern, n=number(held), size=number(size))


def _held_by(holders: Holders, size: int) -> Phrase:
    held = slots_in_words(holders.total, size)
    if not holders.total:
        return held
    pattern = ngettext("%(held)s by job %(ids)s", "%(held)s by jobs %(ids)s", holders.total)
    ids = listed([JobId(one.id) for one in holders.jobs], more=holders.total > len(holders.jobs))
    return say(pattern, held=held, ids=ids)


def _no_slot(job: JobView, name: str, holders: Holders, standing: Standing) -> Block:
    ahead = standing.ahead(standing.ahead_for_slot)
    held = _held_by(holders, standing.size or 0)
    phrase = _with_place(
        say(_("Waiting for %(key)s: %(held)s"), key=KeyName(name), held=held), ahead
    )
    if job.limits and job.limits.get("discard"):
        phrase += say(_("If that is still so when a worker comes to it, it is discarded."))
    facts: dict[str, Any] = {"key": names.split(name)[1], "limit": standing.size}
    facts.update(
        held=holders.total, holders=[str(one.id) for one in holders.jobs], ahead=ahead.value
    )
    return Block("concurrency_limit", phrase, facts)


def rate_in_words(starts: int, per: float) -> Phrase:
    pattern = {
        1: _("%(n)s a second"),
        60: _("%(n)s a minute"),
        3600: _("%(n)s an hour"),
        86_400: _("%(n)s a day"),
    }.get(int(per) if per == int(per) else 0, _("%(n)s in %(time)s"))
    return say(pattern, n=number(starts), time=duration(per, exact=True))


def _no_rate(name: str, standing: Standing, now: datetime) -> Block:
    ahead = standing.ahead(standing.ahead_for_rate)
    wait = max((standing.opens_at - now).total_seconds(), 0) if standing.opens_at else 0
    pattern = _("Rate limit %(key)s, %(rate)s: next start in about %(time)s")
    rate = rate_in_words(standing.starts or 0, standing.per or 0)
    phrase = say(pattern, key=KeyName(name), rate=rate, time=duration(max(wait, 1)))
    facts = {"key": names.split(name)[1], "limit": standing.starts, "per": standing.per}
    facts.update(started=standing.started, next_start_in=wait, ahead=ahead.value)
    return Block("rate_limit", _with_place(phrase, ahead), facts)


def _with_place(phrase: Phrase, ahead: Count) -> Phrase:
    pattern = _("%(why)s; %(n)s ahead.") if ahead else _("%(why)s; it is next.")
    return say(pattern, why=phrase, n=ahead)
