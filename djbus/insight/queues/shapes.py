"""The JSON of queues, processes and locks."""

from djbus.insight.base import inputs
from djbus.insight.base.paging import Paging
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Count, Moment
from djbus.insight.jobs.listing import Page
from djbus.insight.limits import holders, locks, waiters
from djbus.insight.limits.holders import Holders
from djbus.insight.limits.locks import KeyView
from djbus.insight.processes import fleet
from djbus.insight.processes.fleet import Member
from djbus.insight.queues import reads
from djbus.insight.queues.pauses import Pause
from djbus.limits import names

LOCK_KINDS = ("limits", "unique", "tasks")


def queue_page(snapshot: Snapshot, paging: Paging) -> Shape:
    """List queues, the worst first."""
    states = reads.worst_first(snapshot)
    shown = paging.cut(states)
    depths = reads.depths(snapshot, [queue.name for queue in shown.rows])
    items = (
        {
            "name": queue.name,
            "status": queue.status,
            "text": queue.sentence(),
            "ready": depths[queue.name],
            "oldest_wait_seconds": queue.waited if queue.oldest else None,
            "attempts_a_minute": round(queue.rate * 60, 1),
            "workers": len(queue.service.healthy),
            "threads": queue.service.threads,
            "idle_threads": queue.service.idle,
            "pause": queue.pause and _pause(queue.pause),
        }
        for queue in shown.rows
    )
    return paging.shape(shown, items, Count.capped(len(states)))


def process_page(snapshot: Snapshot, paging: Paging) -> Shape:
    """List each supervisor, followed by its children."""
    members = [member for family in fleet.read(snapshot).families() for member in family]
    shown = paging.cut(members)
    items = (_process(snapshot, member) for member in shown.rows)
    return paging.shape(shown, items, Count.capped(len(members)))


def lock_page(snapshot: Snapshot, kind: object, search: object, paging: Paging) -> Shape:
    """List concurrency, rate and order keys; or unique keys; or paused tasks."""
    which, text = inputs.choice("kind", kind, LOCK_KINDS), inputs.search(search)
    readers = {"limits": locks.limit_keys, "unique": locks.unique_keys, "tasks": _paused_tasks}
    shown = readers[which](snapshot, text, *paging)
    return paging.shape(shown, (_lock(snapshot, key) for key in shown.rows))


def _paused_tasks(snapshot: Snapshot, search: str, page: int, size: int) -> Page[KeyView]:
    pauses = holders.paused_tasks(snapshot)
    alike = [task for task in pauses if search.casefold() in task.casefold()]
    shown: Page[str] = Page.cut(alike, page, size)
    waiting = waiters.on_each(snapshot, map(names.of_task, shown.rows))
    rows = [
        KeyView(name, pauses[task].sentence(snapshot.now, "task"), Holders(), waiting[name])
        for task, name in ((task, names.of_task(task)) for task in shown.rows)
    ]
    return shown.showing(rows)


def _lock(snapshot: Snapshot, view: KeyView) -> Shape:
    kind, key = names.split(view.name)
    oldest = view.waiters.oldest
    return {
        "kind": kind,
        "key": key,
        "text": view.usage,
        "held": view.holders.total,
        "holders": [holder._asdict() for holder in view.holders.jobs],
        "waiting": view.waiters.jobs,
        "oldest_wait_seconds": oldest and snapshot.age(oldest),
    }


def _pause(pause: Pause) -> Shape:
    facts = {"at": pause.at, "until": pause.until, "by": pause.by, "reason": pause.reason}
    return {**facts, "by_breaker": pause.failures > 0}


def _process(snapshot: Snapshot, member: Member) -> Shape:
    as_they_are = ("id", "supervisor", "role", "host", "pid", "status", "revision", "group")
    return {
        **{name: getattr(member, name) for name in (*as_they_are, "queues", "threads", "busy")},
        "text": fleet.read(snapshot).describe(member),
        "current_jobs": member.current_jobs,
        "jobs_a_second": member.job_rate,
        "memory_bytes": member.memory,
        "started_at": Moment(member.started_at, snapshot.now),
        "silent_seconds": member.silent_for,
    }
