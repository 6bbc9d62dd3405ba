"""The JSON of locks and paused tasks."""

from djbus.insight.base import inputs
from djbus.insight.base.paging import Page, Paging
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.limits import holders, locks, waiters
from djbus.insight.limits.holders import Holders
from djbus.insight.limits.locks import KeyView
from djbus.limits import names

LOCK_KINDS = ("limits", "unique", "tasks")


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
