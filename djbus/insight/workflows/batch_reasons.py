"""Why a batch has not finished, or how it did."""

from collections import Counter
from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models.functions import Left

from djbus.conf.clock import utc
from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.reasons import Reason
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import (
    CAP,
    Name,
    Phrase,
    QueueName,
    amount,
    comma,
    duration,
    last_word,
    listed,
    number,
    say,
    with_full_stop,
)
from djbus.insight.jobs import filters
from djbus.insight.limits import holders
from djbus.insight.queues import fair_keys
from djbus.insight.queues import reads as queue_reads
from djbus.insight.workflows.batches import BatchView
from djbus.models import Job

_MOST_SAID = 6
_MOST_SAMPLED = 200
# An estimate that is wrong by fewer seconds than this is still shown.
_LEEWAY = 2


class Wait(NamedTuple):
    """What some pending members have in common: a code, and the queue or task that it is about."""

    code: str
    name: str | None = None


def explain(snapshot: Snapshot, batch: BatchView) -> Reason:
    """Give a reason: waiting, finishing, succeeded, failed, cancelling or cancelled."""
    names = ("total", "pending", "succeeded", "dead", "dropped", "rate")
    facts: dict[str, Any] = {name: getattr(batch, name) for name in (*names, "cancelled_by")}
    facts["seconds_left"] = seconds_left(snapshot, batch)
    code = batch.status
    if batch.pending:
        waits = _waits(snapshot, batch)
        facts["waits"] = [{**wait._asdict(), "jobs": jobs} for wait, jobs in waits]
        facts["examined"] = sum(jobs for _wait, jobs in waits)
        code = "waiting" if code == "open" else code
        phrase = _waiting(batch.pending, waits)
        if batch.dead:
            pattern = ngettext("%(n)s job is dead.", "%(n)s jobs are dead.", batch.dead)
            phrase += say(pattern, n=number(batch.dead))
    elif code == "open":
        code = "finishing"
        phrase = say(_("Every job has ended. A worker or a scheduler will now finish the batch."))
    else:
        phrase = _ending(batch)
    if batch.cancelled_by is not None:
        pattern = _("Cancelled by %(by)s.") if batch.cancelled_by else _("Cancelled.")
        phrase = say(pattern, by=batch.cancelled_by) + phrase
    return Reason(code, phrase, facts)


def pace(batch: BatchView) -> str | None:
    if not batch.rate:
        return None
    if batch.rate >= 1:
        return _("%(n)s a second") % {"n": amount(batch.rate)}
    if batch.rate * 60 >= 1:
        return _("%(n)s a minute") % {"n": amount(batch.rate * 60)}
    return _("%(n)s an hour") % {"n": amount(batch.rate * 3600)}


def time_left(snapshot: Snapshot, batch: BatchView) -> str | None:
    if (left := seconds_left(snapshot, batch)) is None:
        return None
    return _("about %(time)s") % {"time": duration(max(left, 1))}


def seconds_left(snapshot: Snapshot, batch: BatchView) -> float | None:
    """The estimate from the batch's rate, unless its pending jobs are seen not to keep to that."""
    if (left := batch.seconds_left) is None:
        return None
    now, margin = utc(snapshot.now), timedelta(seconds=min(left, 10**9) + _LEEWAY)
    tasks, keys = holders.paused_tasks(snapshot), fair_keys.paused(snapshot)
    members = Job.objects.filter(filters.in_batch(snapshot, batch.id)).order_by("batch", "id")
    fields = ("state", "queue", "task", "limits__fair", "run_at", "claimed_at")
    first = list(members.values_list(*fields)[:_MOST_SAMPLED])
    for state, _queue, task, key, run_at, claimed_at in first:
        if state == "running":
            is_late = utc(claimed_at) < now - margin
        else:
            is_late = utc(run_at) > now + margin or task in tasks or key in keys
        if is_late:
            return None
    waiting_in = {queue for state, queue, *_rest in first if state != "running"}
    if any(queue_reads.named(snapshot, queue).obstacle() for queue in waiting_in):
        return None
    is_blocked = first and all(state == "blocked" for state, *_rest in first)
    return None if is_blocked and now.timestamp() > batch.marks[-1][0] + left else left


def _waits(snapshot: Snapshot, batch: BatchView) -> list[tuple[Wait, int]]:
    """Count what the first pending members wait for, the most common first."""
    members = Job.objects.filter(filters.in_batch(snapshot, batch.id))
    first = members.order_by("batch", "id").values_list(
        "state", "queue", "task", Left("waits_on", 6), "limits__fair"
    )
    found: Counter[Wait] = Counter()
    queue_reads.read(snapshot)
    paused = holders.paused_tasks(snapshot)
    for (state, queue, task, waits_on, key), jobs in Counter(first[:CAP]).items():
        its_queue = queue_reads.named(snapshot, queue)
        if state not in ("ready", "blocked"):
            wait = Wait(state)
        elif state == "blocked" and waits_on == "after:":
            wait = Wait("waiting_for_jobs")
        elif its_queue.pause:
            wait = Wait("queue_paused", queue)
        elif task in paused:
            wait = Wait("task_paused", task)
        elif key and key in fair_keys.paused(snapshot):
            wait = Wait("key_paused")
        elif state == "blocked":
            wait = Wait("limited")
        else:
            wait = Wait("no_worker", queue) if its_queue.obstacle() else Wait("ready")
        found[wait] += jobs
    return sorted(found.items(), key=lambda pair: (-pair[1], pair[0].code, pair[0].name or ""))


def _wait_in_words(wait: Wait, jobs: int) -> Phrase:
    pattern = {
        "running": _("%(n)s running"),
        "ready": _("%(n)s ready"),
        "scheduled": _("%(n)s scheduled"),
        "retrying": _("%(n)s retrying"),
        "waiting_for_jobs": _("%(n)s waiting for other jobs"),
        "limited": _("%(n)s held by a limit"),
        "queue_paused": _("%(n)s in paused queue %(queue)s"),
        "task_paused": _("%(n)s of paused task %(task)s"),
        "key_paused": _("%(n)s with a paused fair key"),
        "no_worker": _("%(n)s with no worker for queue %(queue)s"),
    }[wait.code]
    if wait.name is None:
        return say(pattern, n=number(jobs))
    if wait.code == "task_paused":
        return say(pattern, n=number(jobs), task=Name(last_word(wait.name)))
    return say(pattern, n=number(jobs), queue=QueueName(wait.name))


def _waiting(pending: int, waits: list[tuple[Wait, int]]) -> Phrase:
    pattern = ngettext("Waiting for %(n)s job", "Waiting for %(n)s jobs", pending)
    lead = say(pattern, n=number(pending))
    parts = [_wait_in_words(*pair) for pair in waits[:_MOST_SAID]]
    if rest := sum(jobs for _wait, jobs in waits[_MOST_SAID:]):
        parts.append(say(_("%(n)s more"), n=number(rest)))
    if not parts:
        return with_full_stop(lead)
    places = {str(index): part for index, part in enumerate(parts)}
    details = Phrase(comma().join(f"%({index})s" for index in places), places)
    examined = sum(jobs for _wait, jobs in waits)
    if examined < pending:
        pattern = _("%(lead)s. Of the first %(n)s: %(details)s.")
        return say(pattern, lead=lead, n=number(examined), details=details)
    return say(_("%(lead)s: %(details)s."), lead=lead, details=details)


def _ending(batch: BatchView) -> Phrase:
    if not batch.total:
        return say(_("It had no jobs, so it finished at once."))
    if batch.succeeded == batch.total:
        pattern = ngettext("Its only job succeeded.", "All %(n)s jobs succeeded.", batch.total)
        return say(pattern, n=number(batch.total))
    pattern = ngettext(
        "%(n)s of %(total)s job succeeded", "%(n)s of %(total)s jobs succeeded", batch.total
    )
    parts = [say(pattern, n=number(batch.succeeded), total=number(batch.total))]
    if batch.dead:
        pattern = ngettext("%(n)s is dead", "%(n)s are dead", batch.dead)
        parts.append(say(pattern, n=number(batch.dead)))
    if batch.dropped:
        pattern = ngettext(
            "%(n)s was cancelled, discarded or expired",
            "%(n)s were cancelled, discarded or expired",
            batch.dropped,
        )
        parts.append(say(pattern, n=number(batch.dropped)))
    phrase = with_full_stop(listed(parts))
    if not batch.dead:
        return phrase
    if batch.dropped:
        return phrase + say(_("A redrive reopens the batch, but it can no longer succeed."))
    return phrase + say(_("A redrive reopens the batch, which can then succeed."))
