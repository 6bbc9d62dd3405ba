"""What limits, graphs, outboxes, entries and the database's own health add to the verdict."""

from collections.abc import Iterator

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.reasons import OVERDUE_AFTER, Reason, Verdict, finding
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, KeyName, Moment, Name, number, say
from djbus.insight.database import vacuum
from djbus.insight.entries import deploys, schedules, skipped
from djbus.insight.events import outboxes
from djbus.insight.jobs import reads
from djbus.insight.limits import holders, waiters
from djbus.limits import names
from djbus.models import RecurringTask
from djbus.tasks.serialization.tags import REDACTED

_MOST_TASKS_NAMED = 10


def read(snapshot: Snapshot) -> list[Reason]:
    return [
        *_of_keys(snapshot),
        *_of_graphs(snapshot),
        *_of_skipped_entries(snapshot),
        *_of_deploys(snapshot),
        *_of_schedules(snapshot),
        *_of_outboxes(snapshot),
        *vacuum.reasons(snapshot),
    ]


def _of_graphs(snapshot: Snapshot) -> Iterator[Reason]:
    if dead := waiters.dead_dependencies(snapshot):
        pattern = ngettext(
            "Jobs wait for job %(job)s, which is dead.",
            "Jobs wait for %(n)s dead jobs, such as job %(job)s.",
            len(dead),
        )
        phrase = say(pattern, n=number(len(dead)), job=JobId(dead[0]))
        yield finding("degraded", "waiting_for_dead", phrase, jobs=len(dead))


def _of_outboxes(snapshot: Snapshot) -> Iterator[Reason]:
    for view in outboxes.read(snapshot):
        if view.pending is None:
            pattern = _("What waits in the outbox of %(alias)s is unknown.")
            phrase = say(pattern, alias=Name(view.alias)) + view.phrase
            yield finding("degraded", "outbox_stuck", phrase, alias=view.alias, waited=None)
        elif view.status in ("stalled", "failing"):
            pattern = _("Events in the outbox of %(alias)s: %(n)s.")
            phrase = say(pattern, alias=Name(view.alias), n=view.pending) + view.phrase
            verdict: Verdict = "stalled" if view.pending else "degraded"
            yield finding(verdict, "outbox_stuck", phrase, alias=view.alias, waited=view.waited)


def _of_keys(snapshot: Snapshot) -> Iterator[Reason]:
    pauses = holders.paused_tasks(snapshot)
    found = waiters.on_each(snapshot, map(names.of_task, pauses))
    # An operator's pause is reported once jobs wait, and an open breaker always.
    waiting = {
        task: jobs
        for task, pause in pauses.items()
        if (jobs := found[names.of_task(task)].jobs) or pause.failures
    }
    for task, jobs in list(waiting.items())[:_MOST_TASKS_NAMED]:
        pattern = ngettext(
            "%(n)s job of %(task)s waits.", "%(n)s jobs of %(task)s wait.", jobs.value
        )
        phrase = say(pattern if jobs else _("%(task)s keeps failing."), task=Name(task), n=jobs)
        phrase += pauses[task].sentence(snapshot.now, "task")
        yield finding("degraded", pauses[task].code("task"), phrase, task=task)
    if held := waiters.behind_the_dead(snapshot):
        pattern = ngettext(
            "Jobs on %(key)s wait behind job %(job)s, which is dead.",
            "Jobs on %(n)s ordered keys wait behind dead jobs: on %(key)s, behind job %(job)s.",
            len(held),
        )
        name, job = held[0]
        scrub = reads.scrubbers(snapshot, [job], whole=True).get(job)
        key = KeyName(f"order:{REDACTED}" if scrub is None else scrub.key(name))
        phrase = say(pattern, n=number(len(held)), key=key, job=JobId(job))
        yield finding("degraded", "ordered_behind_dead", phrase, keys=len(held))


def _of_skipped_entries(snapshot: Snapshot) -> Iterator[Reason]:
    for one in skipped.read(snapshot)[:_MOST_TASKS_NAMED]:
        code = "deploy_skipped" if one.is_deploy else "recurring_skipped"
        yield finding("degraded", code, one.sentence(), entry=one.key)


def _of_deploys(snapshot: Snapshot) -> Iterator[Reason]:
    found = deploys.read(snapshot)
    failed = [one for one in found.entries if one.status in ("dead", "failing")]
    stuck = [one for one in found.entries if found.is_stuck(one)]
    for code, entries in (("deploy_failed", failed), ("deploy_waiting", stuck)):
        if entries:
            pattern = ngettext(
                "The deploy task %(key)s needs a look.",
                "%(n)s deploy tasks need a look, the first being %(key)s.",
                len(entries),
            )
            phrase = say(pattern, key=Name(entries[0].key), n=number(len(entries)))
            keys = [one.key for one in entries]
            yield finding("degraded", code, phrase + entries[0].reason.phrase, keys=keys)


def _of_schedules(snapshot: Snapshot) -> Iterator[Reason]:
    totals = schedules.totals(snapshot)
    if totals.failing:
        # Take the latest time, as an entry that no code declares is not retried and falls behind.
        failing = RecurringTask.objects.filter(failures__gt=0).exclude(due_at=None)
        key = failing.values_list("key", flat=True).latest("due_at")
        pattern = ngettext(
            "The recurring task %(key)s cannot be enqueued.",
            "%(n)s recurring tasks cannot be enqueued, among them %(key)s.",
            totals.failing,
        )
        phrase = say(pattern, n=number(totals.failing), key=Name(key))
        yield finding("degraded", "recurring_failing", phrase, entries=totals.failing, key=key)
    if totals.next_at and snapshot.age(totals.next_at) > OVERDUE_AFTER:
        phrase = say(
            _("A recurring task fell due %(when)s, and no scheduler has fired it."),
            when=Moment(totals.next_at, snapshot.now),
        )
        yield finding("stalled", "recurring_overdue", phrase, overdue=snapshot.age(totals.next_at))
