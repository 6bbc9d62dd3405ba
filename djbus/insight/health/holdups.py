"""What will keep an action's jobs from starting, said in its question and after its report."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from django.db.models import QuerySet

from djbus import actions
from djbus.conf import values
from djbus.conf.language import gettext as _
from djbus.insight.base.snapshot import Snapshot, reading
from djbus.insight.base.table_locks import TableLocked
from djbus.insight.base.wording import JobId, Name, Phrase, QueueName, say
from djbus.insight.jobs import seen_names
from djbus.insight.jobs.reasons import explain
from djbus.insight.limits import holders
from djbus.insight.processes import orders
from djbus.insight.queues import fair_keys
from djbus.insight.queues import reads as queues
from djbus.models import Activity

_MOST_READ = 1000
_MOST_SAID = 3
# The codes of a ready job that needs nothing but its turn.
_IN_LINE = ("waiting_turn", "workers_busy")


class Destination(NamedTuple):
    queue: str
    task: str = ""
    is_delivery: object = False
    fair_key: str | None = None


def of_jobs(snapshot: Snapshot, jobs: QuerySet[Any]) -> Phrase | None:
    """Say what would hold the first of these jobs up, if they were ready."""
    with snapshot.planner_free():
        rows = list(jobs.values_list("queue", "task", "event", "limits__fair")[:_MOST_READ])
    return of(snapshot, (Destination(*row) for row in rows))


def of(snapshot: Snapshot, destinations: Iterable[Destination]) -> Phrase | None:
    distinct = dict.fromkeys(
        one._replace(is_delivery=bool(one.is_delivery)) for one in destinations
    )
    found = {str(phrase): phrase for phrase in _obstacles(snapshot, distinct)}
    said = list(found.values())[:_MOST_SAID]
    return sum(said[1:], said[0]) if said else None


def _obstacles(snapshot: Snapshot, destinations: Iterable[Destination]) -> Iterator[Phrase]:
    held, now = _("Jobs of %(name)s will have to wait."), snapshot.now
    tasks, keys = holders.paused_tasks(snapshot), fair_keys.paused(snapshot)
    for name, task, is_delivery, key in destinations:
        queue = queues.named(snapshot, name)
        if pause := tasks.get(task):
            kind = "subscriber" if is_delivery else "task"
            yield say(held, name=Name(task)) + pause.sentence(now, kind)
        if pause := keys.get(key or ""):
            yield pause.sentence(now, "key")
        if obstacle := queue.obstacle():
            yield say(held, name=QueueName(name)) + obstacle if queue.pause else obstacle


def of_misspelt_queue(snapshot: Snapshot, name: str) -> Phrase | None:
    """Warn of a queue that nothing knows or serves, if its name is near that of another."""
    known = {*seen_names.read(snapshot)[0], *queues.read(snapshot)}
    if name in known or not (obstacle := queues.named(snapshot, name).obstacle()):
        return None
    meant = values.nearest(name, sorted(known))
    return obstacle + say(_("Did you mean %(queue)s?"), queue=Name(meant)) if meant else None


def after(entry: Activity) -> Phrase | None:
    """What the report of an action would wrongly lead one to expect, put right."""
    with suppress(TableLocked), reading() as snapshot:
        return _after(snapshot, entry)
    return None


def _after(snapshot: Snapshot, entry: Activity) -> Phrase | None:
    facts = entry.facts
    if "process" in facts:
        is_resumed = entry.action == actions.PROCESS_UNQUIET.name
        return orders.outlook(snapshot, facts["process"], is_resumed=is_resumed)
    if entry.action == actions.RESUME.name and "queue" in facts:
        return queues.named(snapshot, facts["queue"]).obstacle()
    number = facts.get("delivery") or facts.get("job")
    if not number or facts.keys() & {"lock", "fair_key"}:
        return None
    for job, reason in explain.by_id(snapshot, [number]).values():
        if job.state == "dead" and entry.action == actions.REPLAY.name:
            return say(_("Job %(job)s is dead."), job=JobId(job.id)) + reason.phrase
        is_behind = entry.action == actions.RUN_NOW.name and reason.facts.get("ahead")
        is_held = reason.code not in _IN_LINE or (is_behind and facts["count"] == 1)
        if job.state in ("ready", "blocked") and is_held:
            return say(_("Job %(job)s has to wait."), job=JobId(job.id)) + reason.phrase
    return None
