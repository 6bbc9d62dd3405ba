"""What operators did, in words."""

from collections.abc import Callable, Mapping
from typing import Any

from django.db.models import Q

from djbus import actions
from djbus.actions import Action, JobAction
from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base import privacy
from djbus.insight.base.paging import PAGE_SIZE, Page
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import (
    BatchId,
    JobId,
    KeyName,
    Name,
    Phrase,
    QueueName,
    exactly,
    listed,
    number,
    say,
    with_full_stop,
)
from djbus.insight.jobs import reads
from djbus.models import Activity
from djbus.tasks.serialization import activity_keys
from djbus.tasks.serialization.tags import REDACTED

# The stored scope of a purge of one key's waiters starts with this, and ends with the key.
WAITING_ON = "waiting on "
# The stored scope of a cancelled graph starts with this, and ends with a job's id.
GRAPH_OF = "graph of "
# How a stored fact is shown, if not as plain text.
_SHOWN_AS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("key", "task", "process", "supervisor", "subscriber", "event"), Name),
    **dict.fromkeys(("topic", "step_name", "row"), Name),
    **dict.fromkeys(("job", "delivery", "twin"), JobId),
    **dict.fromkeys(("lock", "fair_key"), KeyName),
    "weight": exactly,
    "queue": QueueName,
    "batch": BatchId,
}
# The facts whose places in a report have other names.
_PLACES = {"delivery": "job", "lock": "key", "fair_key": "key"}


def activity(page: int, size: int = PAGE_SIZE) -> Page[Activity]:
    shown: Page[Activity] = Page.cut(Activity.objects.order_by("-id"), page, size)
    with_keys = (one for one in shown.rows if activity_keys.has_any(one.facts))
    if unscrubbed := [one for one in with_keys if activity_keys.SCRUBBED not in one.facts]:
        known = _key_scrubbers([one.facts["job"] for one in unscrubbed])
        for one in unscrubbed:
            hide = known.get(one.facts["job"], lambda text: REDACTED)
            one.facts = activity_keys.replaced(one.facts, hide)
    return shown


def _key_scrubbers(ids: list[int]) -> dict[int, Callable[[str], str]]:
    """A job that is gone or was edited has none, as nothing tells which secrets it had."""
    edits = Activity.objects.filter(
        Q(action=actions.EDIT.name, facts__job__in=ids)
        | Q(action=actions.DELIVERY_EDIT.name, facts__delivery__in=ids)
    )
    with reading() as snapshot:
        edited = {one.facts.get("job") or one.facts["delivery"] for one in edits}
        found = reads.scrubbers(snapshot, list(set(ids) - edited), whole=True)
    return {job: scrub.in_key for job, scrub in found.items()}


def facts_of(entry: Activity) -> dict[str, Any]:
    """The entry's facts, without any key or label that the reader may not see."""
    if entry.action not in actions.ALL:
        # Nothing tells which facts of an unknown action are private.
        return {}
    hidden = [activity_keys.SCRUBBED, "press"]
    if not privacy.sees_payloads():
        # These may be made from a job's arguments. A published topic is on the list of events.
        hidden += ["step_name", "row"]
    facts = {name: one for name, one in entry.facts.items() if name not in hidden}
    return activity_keys.replaced(facts, privacy.key_text)


def describe(entry: Activity) -> Phrase:
    """A newer release may have stored an action, or facts, that this one has no words for."""
    try:
        str(phrase := _in_words(actions.ALL[entry.action], entry))
    except (LookupError, TypeError, ValueError):
        pattern = _("Did %(action)s, which this version of djbus cannot describe.")
        return say(pattern, action=Name(entry.action))
    return phrase


def as_a_sentence(report: Phrase, reason: str) -> Phrase:
    """The report of a pause ends with its reason, which may lack a full stop."""
    return with_full_stop(report) if reason[-1:].isalnum() else report


def _in_words(action: Action, entry: Activity) -> Phrase:
    if isinstance(action, JobAction):
        return _about_jobs(action, facts_of(entry))
    parts = {
        _PLACES.get(name, name): _SHOWN_AS.get(name, str)(value)
        for name, value in facts_of(entry).items()
    }
    phrase = Phrase(actions.pattern(action.report, parts), parts)
    if entry.facts.get("unused"):
        phrase = as_a_sentence(phrase, entry.facts.get("reason", ""))
        phrase += say(_("No job with that key was ready or running."))
    if action is actions.RETIRE and (n := entry.facts.get("pending")):
        pattern = ngettext(
            "%(n)s pending delivery stays: discard or reroute it, or it dies once no worker has "
            "been able to run it for an hour.",
            "%(n)s pending deliveries stay: discard or reroute them, or they die once no worker "
            "has been able to run them for an hour.",
            n,
        )
        phrase += say(pattern, n=number(n))
    if action is actions.PUBLISH:
        reached = reach(entry.facts["waiting"], entry.facts["subscribers"])
        phrase += say(_("It reached %(whom)s."), whom=reached)
    return phrase


def reach(jobs: int, subscribers: int, *, others: bool = False) -> Phrase:
    """Count those who get an event. With `others`, the jobs are in addition to a named one."""
    waiting = ngettext("%(n)s waiting job", "%(n)s waiting jobs", jobs)
    if others:
        waiting = ngettext("%(n)s other waiting job", "%(n)s other waiting jobs", jobs)
    subscribed = ngettext("%(n)s subscriber", "%(n)s subscribers", subscribers)
    return listed([say(waiting, n=number(jobs)), say(subscribed, n=number(subscribers))])


def _about_jobs(action: JobAction, facts: Mapping[str, Any]) -> Phrase:
    if facts["count"] == 0:
        return _stayed_dead(facts)
    report = (actions.PURGE_WAITERS if facts["scope"].startswith(WAITING_ON) else action).report
    woken = facts.get("woken", 0)
    if woken == facts["count"]:
        report = actions.WAKE.report
    phrase = say(actions.pattern(report, facts), jobs=_which_jobs(action, facts))
    if 0 < woken < facts["count"]:
        pattern = ngettext("That ended %(n)s sleep.", "That ended %(n)s sleeps.", woken)
        phrase += say(pattern, n=number(woken))
    if n := facts.get("asked"):
        pattern = ngettext(
            "%(n)s was running, and was asked to stop.",
            "%(n)s were running, and were asked to stop.",
            n,
        )
        phrase += say(pattern, n=number(n))
    if n := facts.get("skipped"):
        pattern = ngettext(
            "%(n)s other was not in a state for that.",
            "%(n)s others were not in a state for that.",
            n,
        )
        if action.may_pass_over:
            pattern = ngettext("%(n)s other was passed over.", "%(n)s others were passed over.", n)
        phrase += say(pattern, n=number(n))
    if facts.get("twins"):
        phrase += _stayed_dead(facts)
    if facts.get("unfinished"):
        phrase += say(_("Time ran out before the end."))
    return phrase


def _which_jobs(action: JobAction, facts: Mapping[str, Any]) -> Phrase:
    count, scope = facts["count"], facts["scope"]
    if count == 1:
        jobs = say(_("job %(id)s"), id=JobId(facts["job"]))
    else:
        jobs = say(ngettext("%(n)s job", "%(n)s jobs", count), n=number(count))
    if scope.startswith(WAITING_ON):
        pattern = ngettext(
            "%(jobs)s that waited on %(key)s", "%(jobs)s that waited on %(key)s", count
        )
        jobs = say(pattern, jobs=jobs, key=KeyName(scope.removeprefix(WAITING_ON)))
    elif action is actions.CANCEL_GRAPH:
        of_job = JobId(int(scope.removeprefix(GRAPH_OF)))
        jobs = say(_("the graph of job %(id)s: %(jobs)s"), id=of_job, jobs=jobs)
    elif scope:
        jobs = say("%(jobs)s (%(scope)s)", jobs=jobs, scope=scope)
    if facts["to"]:
        jobs = say(_("%(jobs)s to the queue %(queue)s"), jobs=jobs, queue=QueueName(facts["to"]))
    return jobs


def _stayed_dead(facts: Mapping[str, Any]) -> Phrase:
    """Stored rows and the catalogues call a duplicate a twin."""
    pattern = ngettext(
        "Job %(job)s stayed dead, as job %(twin)s holds its unique key.",
        "%(n)s jobs stayed dead, as others hold their unique keys: job %(twin)s that of %(job)s.",
        facts["twins"],
    )
    job, duplicate = map(JobId, facts["first_twin"])
    return say(pattern, n=number(facts["twins"]), job=job, twin=duplicate)
