"""Batches with their exact counts, their pace and their callbacks."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import QuerySet

from djbus.insight.base.paging import PAGE_SIZE, Page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import CAP, Count
from djbus.insight.jobs import reads as job_reads
from djbus.insight.jobs.reads import JobView
from djbus.models import Batch
from djbus.store.arrays import integers

CALLBACKS = ("on_success", "on_failure", "on_finish")
# A batch has no rate once nothing has ended for this long, and for several of its usual gaps.
_STILL_AFTER = 60.0
_STILL_GAPS = 5
_BATCHES = """
    SELECT c.id, c.name, c.total, c.succeeded, c.dead, c.dropped, c.cancelled_by, details.*
    FROM djbus_batch_counts(%s::bigint[]) c, LATERAL (
        SELECT b.parent, b.created_at, b.finished_at, b.marks::text, b.fired::text,
            (SELECT jsonb_object_agg(e.key, e.value -> 'task') FROM jsonb_each(b.callbacks) e)::text
        FROM djbus_batch b WHERE b.id = c.id OFFSET 0
    ) details
"""


@dataclass(frozen=True)
class BatchView:
    """A batch, whose counts include the members of its inner batches."""

    id: int
    name: str
    total: int
    succeeded: int
    dead: int
    # Members that were cancelled, discarded or expired.
    dropped: int
    # The operator who cancelled it: "" if code did, and None if it was not cancelled.
    cancelled_by: str | None
    parent: int | None
    created_at: datetime
    finished_at: datetime | None
    # Up to two readings of (epoch, members ended), the older first.
    marks: Sequence[Sequence[float]]
    # By kind of callback: the job of each that has fired, and the task of each.
    fired: Mapping[str, int | None]
    callback_tasks: Mapping[str, str]
    now: datetime

    @property
    def ended(self) -> int:
        return self.succeeded + self.dead + self.dropped

    @property
    def pending(self) -> int:
        return self.total - self.ended

    @property
    def percent(self) -> int:
        """The share that has ended, rounded down so that 100 means nothing is pending."""
        return self.ended * 100 // self.total if self.total else 100

    @property
    def status(self) -> str:
        if self.cancelled_by is not None:
            return "cancelling" if self.pending else "cancelled"
        if self.pending or self.finished_at is None:
            return "open"
        return "succeeded" if self.succeeded == self.total else "failed"

    @property
    def took(self) -> float | None:
        if self.pending or self.finished_at is None:
            return None
        return self.finished_at.timestamp() - self.created_at.timestamp()

    @property
    def rate(self) -> float | None:
        """How many members end each second, or None if the batch has finished or stands still."""
        if not (self.pending and self.marks):
            return None
        now = self.now.timestamp()
        (start, before), (last, _) = [(self.created_at.timestamp(), 0), *self.marks][-2:]
        gap = (last - start) / max(self.ended - before, 1)
        if self.ended <= before or now - last > max(_STILL_AFTER, _STILL_GAPS * gap):
            return None
        return (self.ended - before) / max(now - start, 1)

    @property
    def seconds_left(self) -> float | None:
        return self.pending / self.rate if self.rate else None


class Callback(NamedTuple):
    kind: str
    task: str
    # "waiting", "fired" or "not_needed".
    status: str
    job_id: int | None
    # The job is also None once it is no longer kept.
    job: JobView | None


def load(snapshot: Snapshot, ids: Sequence[int]) -> list[BatchView]:
    """Load the batches that exist, in the order given."""
    found = {}
    for row in snapshot.rows(_BATCHES, [integers(one for one in ids if 0 < one < 10**18)]):
        decoded = (json.loads(text or "{}") for text in row[-3:])
        fields: list[Any] = [*row[:-3], *decoded, snapshot.now]
        found[row[0]] = BatchView(*fields)
    return [found[one] for one in ids if one in found]


def _outermost(tab: str) -> QuerySet[Batch]:
    batches = Batch.objects.filter(parent=None)
    if tab == "finished":
        return batches.filter(finished_at__isnull=False).order_by("-finished_at")
    return (batches.filter(finished_at=None) if tab == "open" else batches).order_by("-id")


def _page(
    snapshot: Snapshot, batches: QuerySet[Batch], number: int, size: int = PAGE_SIZE
) -> Page[BatchView]:
    ids: Page[int] = Page.cut(batches.values_list("id", flat=True), number, size)
    return ids.showing(load(snapshot, ids.rows))


def page(snapshot: Snapshot, tab: str, number: int, size: int = PAGE_SIZE) -> Page[BatchView]:
    """Read a page of the batches that are inside no other, the newest first."""
    return _page(snapshot, _outermost(tab), number, size)


def counts() -> dict[str, Count]:
    found = {tab: _outermost(tab)[: CAP + 1].count() for tab in ("open", "finished")}
    return {tab: Count.capped(n) for tab, n in {"all": sum(found.values()), **found}.items()}


def inside(snapshot: Snapshot, batch: BatchView, number: int) -> Page[BatchView]:
    return _page(snapshot, Batch.objects.filter(parent=batch.id).order_by("id"), number)


def callbacks(snapshot: Snapshot, batch: BatchView) -> list[Callback]:
    fired = {
        job.id: job for job in job_reads.load(snapshot, [n for n in batch.fired.values() if n])
    }
    # A dead member can be redriven, so only a dropped one rules success out.
    needless = {
        "on_success": batch.dropped > 0,
        "on_failure": batch.took is not None and batch.succeeded == batch.total,
    }
    found = []
    for kind in CALLBACKS:
        if task := batch.callback_tasks.get(kind):
            unfired, job = "not_needed" if needless.get(kind) else "waiting", batch.fired.get(kind)
            status = "fired" if kind in batch.fired else unfired
            found.append(Callback(kind, task, status, job, fired.get(job or 0)))
    return found
