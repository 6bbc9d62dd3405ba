"""The overview's numbers, each with a sentence that says what it means."""

from collections import Counter
from datetime import timedelta
from typing import NamedTuple

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.reasons import OVERDUE_AFTER, cause_of_death
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import (
    Moment,
    Name,
    Phrase,
    amount,
    duration,
    last_word,
    number,
    say,
)
from djbus.insight.entries import deploys, schedules
from djbus.insight.jobs import listing
from djbus.insight.jobs.filters import Filter
from djbus.insight.processes import fleet
from djbus.insight.queues import reads as queue_reads

_MOMENT = timedelta(milliseconds=1)
_LATEST = """
    SELECT
        (SELECT j.run_at FROM djbus_job j WHERE j.state = 'retrying' ORDER BY j.run_at LIMIT 1),
        (
            SELECT f.error_class FROM (
                SELECT e.job_id, e.error_class FROM djbus_failedevent e ORDER BY e.id DESC LIMIT 200
            ) f WHERE (SELECT j.state FROM djbus_job j WHERE j.id = f.job_id) = 'retrying' LIMIT 1
        ),
        newest.cause, newest.error_class, newest.finished_at
    FROM (SELECT) one LEFT JOIN (
        SELECT d.cause, d.error_class, d.finished_at FROM djbus_deadjob d
        ORDER BY d.finished_at DESC, d.id DESC LIMIT 1
    ) newest ON true
"""


class Card(NamedTuple):
    key: str
    title: str
    value: str
    meaning: Phrase
    needs_a_look: bool = False


def read(snapshot: Snapshot) -> list[Card]:
    counts, now = listing.counts(Filter()), snapshot.now
    members, states = fleet.read(snapshot), list(queue_reads.read(snapshot).values())
    [(retry_at, retry_error, death, death_error, died_at)] = snapshot.rows(_LATEST)

    statuses = Counter(queue.status for queue in states)
    if statuses["stalled"] or statuses["paused"]:
        stalled, paused = number(statuses["stalled"]), number(statuses["paused"])
        pattern = _("%(stalled)s stalled, %(paused)s paused.")
        about_queues = say(pattern, stalled=stalled, paused=paused)
    else:
        about_queues = say(_("None is stalled or paused."))

    longest = max((queue.waited for queue in states), default=0)
    due = _("Due now; the oldest has waited %(time)s.") if counts["ready"] else _("Nothing is due.")
    if any(queue.held_lanes for queue in states) and not any(queue.oldest for queue in states):
        due = _("Only the jobs of paused keys are ready.")
    about_ready = say(due, time=duration(longest))
    about_ready += say(_("%(n)s more scheduled for later."), n=counts["scheduled"])

    workers = fleet.Service(members.workers)
    healthy = workers.healthy
    # A worker that has stalled or is draining still holds its jobs.
    holding = [one for one in members.workers if one.holding and one.status not in ("up", "silent")]
    threads = workers.threads + sum(one.threads for one in holding)
    busy = workers.threads - workers.idle + sum(one.busy for one in holding)
    pattern = _("%(busy)s of %(threads)s threads are busy.")
    about_running = say(
        pattern if threads else _("No worker is up."), busy=number(busy), threads=number(threads)
    )
    if spare := workers.not_before(0).idle:
        about_running += say(_("Idle on standby: %(n)s."), n=number(spare))
    about_retrying = say(_("No job is between attempts."))
    if retry_at:
        about_retrying = say(_("The next attempt is due %(when)s."), when=Moment(retry_at, now))
    if retry_at and retry_error:
        about_retrying += say(_("Newest error: %(error)s."), error=last_word(retry_error))

    about_dead = say(_("No job waits for an operator."))
    if died_at:
        cause = cause_of_death(death, death_error)
        about_dead = say(_("Newest, %(when)s: %(cause)s"), when=Moment(died_at, now), cause=cause)

    silent = sum(member.status == "silent" for member in members.members)
    hosts = len({worker.host for worker in healthy})
    pattern = ngettext(
        "Workers up: %(n)s, on %(hosts)s host.", "Workers up: %(n)s, on %(hosts)s hosts.", hosts
    )
    about_processes = say(pattern, n=number(len(healthy)), hosts=number(hosts))
    if silent:
        about_processes += say(_("Silent: %(n)s."), n=number(silent))

    rate = sum(queue.rate for queue in states) if members.has_scheduler else 0
    about_rate = say(_("Attempts that end in a minute, at the present pace."))
    about_blocked = say(_("Held back by other jobs, a limit, an order or a paused task."))
    is_slow, is_short = any(queue.is_slow for queue in states), bool(silent or not healthy)
    return [
        Card("ready", _("Ready"), str(counts["ready"]), about_ready, is_slow),
        Card("running", _("Running"), str(counts["running"]), about_running),
        Card("retrying", _("Retrying"), str(counts["retrying"]), about_retrying),
        Card("blocked", _("Blocked"), str(counts["blocked"]), about_blocked),
        Card("dead", _("Dead"), str(counts["dead"]), about_dead, bool(counts["dead"])),
        Card("queues", _("Queues"), number(len(states)), about_queues, bool(statuses["stalled"])),
        Card("processes", _("Processes"), number(len(members.members)), about_processes, is_short),
        Card("throughput", _("Throughput"), amount(round(rate * 60, 1)), about_rate),
        _deploy(snapshot),
        _recurring(snapshot),
    ]


def _deploy(snapshot: Snapshot) -> Card:
    found = deploys.read(snapshot)
    owed = [one for one in found.entries if one.status not in deploys.DONE]
    bad = ("dead", "failing", "faulty")
    troubled = [one for one in owed if one.status in bad or found.is_stuck(one)]
    if troubled:
        meaning = say(_("%(key)s needs a look."), key=Name(troubled[0].key))
    elif owed:
        meaning = say(_("%(key)s has yet to succeed."), key=Name(owed[0].key))
    else:
        meaning = say(_("None is left to run.") if found.entries else _("None is declared."))
    return Card("deploy", _("Deploy tasks owed"), number(len(owed)), meaning, bool(troubled))


def _recurring(snapshot: Snapshot) -> Card:
    totals = schedules.totals(snapshot)
    overdue = totals.next_at is not None and snapshot.age(totals.next_at) > OVERDUE_AFTER
    meaning = say(_("None will fire.") if totals.entries else _("None is declared."))
    if totals.next_at:
        pattern = _("One fell due %(when)s.") if overdue else _("The next is due %(when)s.")
        due = totals.next_at if overdue else max(totals.next_at, snapshot.now + _MOMENT)
        meaning = say(pattern, when=Moment(due, snapshot.now))
    if totals.failing:
        meaning += say(_("Failing: %(n)s."), n=number(totals.failing))
    if totals.disabled:
        meaning += say(_("Disabled: %(n)s."), n=number(totals.disabled))
    title = _("Recurring tasks")
    return Card("recurring", title, number(totals.entries), meaning, overdue or totals.failing > 0)
