"""Taking a key from its holder."""

from django.db import transaction

from djbus import actions, signals
from djbus.db.caller import Caller
from djbus.limits import names
from djbus.models import Activity
from djbus.operations import activity, stored_secrets
from djbus.store import moves
from djbus.tasks.reporting import operator_signals


def release(name: str, job: int, by: str) -> Activity | None:
    """The job goes on without the key. None if it does not hold it."""
    caller, (kind, key) = Caller(), names.split(name)
    with transaction.atomic(caller.alias):
        shown = stored_secrets.scrubber(job).key(name)
        if not moves.release(caller, name, job):
            return None
        entry = activity.record(actions.RELEASE, by, lock=shown, job=job)
    operator_signals.send(caller, signals.key_released, [job], kind=kind, key=key, by=by)
    return entry
