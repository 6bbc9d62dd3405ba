"""Cancelling a batch. Its dead members are redriven as any other selection of jobs."""

from django.db import transaction

from djbus.db.caller import Caller
from djbus.exceptions import BatchNotFound, WrongState
from djbus.models import Activity
from djbus.operations import journal
from djbus.tasks.serialization.errors import storable
from djbus.workflows.handle import Batch


def cancel(number: int, by: str) -> Activity | None:
    """None if there is no such batch, or none of its members waits or runs."""
    try:
        with transaction.atomic(Caller().alias):
            batch = Batch(number)
            batch.cancel(by=storable(by, 200))
            return journal.record("batch_cancel", by, batch=number, name=batch.name)
    except (BatchNotFound, WrongState):
        return None
