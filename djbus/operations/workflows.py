"""Cancelling a batch, or a whole graph of dependencies."""

from collections.abc import Sequence

from django.db import transaction

from djbus import actions
from djbus.db.caller import Caller
from djbus.exceptions import BatchNotFound, WrongState
from djbus.models import Activity
from djbus.operations import activity, bulk
from djbus.store import dependencies
from djbus.tasks.batches import Batch
from djbus.tasks.serialization.errors import storable

_JOBS_AT_ONCE = 1000


def cancel_batch(number: int, by: str) -> Activity | None:
    """None if there is no such batch, or none of its members waits or runs."""
    try:
        with transaction.atomic(Caller().alias):
            batch = Batch(number)
            batch.cancel(by=storable(by, 200))
            return activity.record(actions.BATCH_CANCEL, by, batch=number, name=batch.name)
    except (BatchNotFound, WrongState):
        return None


def live_in_graph(job: int) -> list[int]:
    """The jobs of its graph that wait or run, oldest first."""
    return dependencies.live_in_graph(Caller(), job)


def cancel_graph(ids: Sequence[int], by: str, *, scope: str) -> Activity | None:
    # Dependants go first, or they would be cancelled for their dependency and miss the record.
    newest = sorted(ids, reverse=True)
    batches = (
        newest[start : start + _JOBS_AT_ONCE] for start in range(0, len(newest), _JOBS_AT_ONCE)
    )
    return bulk.apply(actions.CANCEL_GRAPH.name, batches, by, scope=scope)
