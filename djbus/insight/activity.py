"""What operators did, in words."""

from collections.abc import Mapping
from typing import Any

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.wording import BatchId, JobId, KeyName, Name, Phrase, QueueName, number, say
from djbus.insight.jobs.listing import PAGE_SIZE, Page
from djbus.models import Activity

# Before a stored name, the scope of a purge of just that key's waiters.
WAITING_ON = "waiting on "
# Before a job's id, the scope of cancelling its graph.
GRAPH_OF = "graph of "


def activity(page: int, size: int = PAGE_SIZE) -> Page[Activity]:
    return Page.cut(Activity.objects.order_by("-id"), page, size)


def _about_entry(entry: Activity) -> Phrase:
    pattern = {
        "deploy_enable": _("Enabled the deploy task %(key)s."),
        "deploy_disable": _("Disabled the deploy task %(key)s."),
        "deploy_run": _("Ran the deploy task %(key)s now, as job %(job)s."),
        "recurring_enable": _("Enabled the recurring task %(key)s."),
        "recurring_disable": _("Disabled the recurring task %(key)s."),
        "recurring_run": _("Ran the recurring task %(key)s now, as job %(job)s."),
    }[entry.action]
    return say(pattern, key=Name(entry.facts["key"]), job=JobId(entry.facts.get("job", 0)))


def _stayed_dead(facts: Mapping[str, Any]) -> Phrase:
    pattern = ngettext(
        "Job %(job)s stayed dead, as job %(twin)s holds its unique key.",
        "%(n)s jobs stayed dead, as others hold their unique keys: job %(twin)s that of %(job)s.",
        facts["twins"],
    )
    job, twin = map(JobId, facts["first_twin"])
    return say(pattern, n=number(facts["twins"]), job=job, twin=twin)


def _about_delivery(entry: Activity) -> Phrase:
    pattern = {
        "delivery_handle": _("Marked delivery %(job)s as handled."),
        "delivery_discard": _("Discarded delivery %(job)s."),
        "delivery_reroute": _("Rerouted delivery %(job)s to %(subscriber)s."),
        "delivery_edit": _("Edited the payload of delivery %(job)s, and retried it."),
        "replay": _("Replayed the event %(event)s to %(subscriber)s, as job %(job)s."),
        "retire": _("Retired the subscriber %(subscriber)s."),
    }[entry.action]
    names = {name: Name(entry.facts.get(name, "")) for name in ("subscriber", "event")}
    return say(pattern, job=JobId(entry.facts.get("delivery", 0)), **names)


def describe(entry: Activity) -> Phrase:
    facts = entry.facts
    if "key" in facts:
        return _about_entry(entry)
    if "delivery" in facts or "subscriber" in facts:
        return _about_delivery(entry)
    if entry.action == "batch_cancel":
        named = _("Cancelled batch %(batch)s, “%(name)s”.")
        pattern = named if facts["name"] else _("Cancelled batch %(batch)s.")
        return say(pattern, batch=BatchId(facts["batch"]), name=facts["name"])
    if "process" in facts:
        pattern = {
            "process_quiet": _("Made the process %(process)s quiet."),
            "process_unquiet": _("Let the process %(process)s claim again."),
            "process_stop": _("Asked the process %(process)s to stop."),
        }[entry.action]
        return say(pattern, process=Name(facts["process"]))
    if "lock" in facts:
        pattern = _("Released %(key)s from job %(job)s.")
        return say(pattern, key=KeyName(facts["lock"]), job=JobId(facts["job"]))
    if "task" in facts:
        paused = (
            _("Paused the task %(task)s: %(reason)s")
            if facts.get("reason")
            else _("Paused the task %(task)s.")
        )
        pattern = paused if entry.action == "pause" else _("Resumed the task %(task)s.")
        return say(pattern, task=Name(facts["task"]), reason=facts.get("reason"))
    if facts.get("count") == 0:
        return _stayed_dead(facts)
    if "count" not in facts:
        pattern = {
            "pause": _("Paused the queue %(queue)s: %(reason)s")
            if facts.get("reason")
            else _("Paused the queue %(queue)s."),
            "resume": _("Resumed the queue %(queue)s."),
            "delete_queue": _("Deleted the queue %(queue)s."),
        }[entry.action]
        return say(pattern, queue=QueueName(facts["queue"]), reason=facts.get("reason"))

    count = facts["count"]
    if count == 1:
        jobs = say(_("job %(id)s"), id=JobId(facts["job"]))
    else:
        jobs = say(ngettext("%(n)s job", "%(n)s jobs", count), n=number(count))
    if of_key := facts["scope"].startswith(WAITING_ON):
        key = KeyName(facts["scope"].removeprefix(WAITING_ON))
        pattern = ngettext(
            "%(jobs)s that waited on %(key)s", "%(jobs)s that waited on %(key)s", count
        )
        jobs = say(pattern, jobs=jobs, key=key)
    elif entry.action == "cancel_graph":
        of_job = JobId(int(facts["scope"].removeprefix(GRAPH_OF)))
        jobs = say(_("the graph of job %(id)s: %(jobs)s"), id=of_job, jobs=jobs)
    elif facts["scope"]:
        jobs = say("%(jobs)s (%(scope)s)", jobs=jobs, scope=facts["scope"])
    if facts["to"]:
        jobs = say(_("%(jobs)s to the queue %(queue)s"), jobs=jobs, queue=QueueName(facts["to"]))
    pattern = {
        "run_now": _("Put %(jobs)s first in line."),
        "enqueue_again": _("Enqueued again, as %(jobs)s."),
        "cancel": _("Cancelled %(jobs)s."),
        "cancel_graph": _("Cancelled %(jobs)s."),
        "stop": _("Asked %(jobs)s to stop."),
        "purge": _("Purged %(jobs)s."),
        "discard": _("Discarded %(jobs)s."),
        "redrive": _("Redrove %(jobs)s."),
        "edit": _("Edited the arguments of %(jobs)s, and redrove it."),
    }["discard" if of_key else entry.action]
    phrase = say(pattern, jobs=jobs)
    if skipped := facts.get("skipped"):
        pattern = ngettext(
            "%(n)s other was not in a state for that.",
            "%(n)s others were not in a state for that.",
            skipped,
        )
        if entry.action in ("redrive", "enqueue_again"):
            pattern = ngettext(
                "%(n)s other was passed over.", "%(n)s others were passed over.", skipped
            )
        phrase += say(pattern, n=number(skipped))
    if facts.get("twins"):
        phrase += _stayed_dead(facts)
    if facts.get("unfinished"):
        phrase += say(_("Time ran out before the end."))
    return phrase
