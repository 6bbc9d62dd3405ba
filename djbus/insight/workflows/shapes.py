"""The JSON of batches. Their members are listed as jobs, with the filter `batch`."""

from djbus.exceptions import BatchNotFound
from djbus.insight.base import inputs
from djbus.insight.base.paging import Paging
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Moment
from djbus.insight.workflows import batch_reasons, batches
from djbus.insight.workflows.batches import BatchView

STATES = ("all", "open", "finished")


def page(snapshot: Snapshot, state: object, paging: Paging) -> Shape:
    """List the batches that are inside no other, the newest first."""
    tab = inputs.choice("state", state, STATES)
    shown = batches.page(snapshot, tab, *paging)
    return paging.shape(shown, map(_batch, shown.rows), batches.counts()[tab])


def one(snapshot: Snapshot, batch: object) -> Shape:
    view = find(snapshot, batch)
    callbacks = [
        {"kind": each.kind, "task": each.task, "status": each.status, "job": each.job_id}
        for each in batches.callbacks(snapshot, view)
    ]
    inner = batches.inside(snapshot, view, 1)
    return {
        **_batch(view),
        "reason": batch_reasons.explain(snapshot, view),
        "callbacks": callbacks,
        "inner": Paging().shape(inner, map(_batch, inner.rows)),
    }


def find(snapshot: Snapshot, batch: object) -> BatchView:
    number = inputs.identity(batch)
    if not (found := batches.load(snapshot, [number])):
        raise BatchNotFound(
            f"There is no batch {number}. It was never committed, or it is no longer kept."
        )
    return found[0]


def _batch(view: BatchView) -> Shape:
    counts = ("total", "pending", "succeeded", "dead", "dropped", "percent", "seconds_left")
    return {
        **{name: getattr(view, name) for name in ("id", "name", "status", "parent", *counts)},
        "created_at": Moment(view.created_at, view.now),
        "finished_at": view.finished_at and Moment(view.finished_at, view.now),
    }
