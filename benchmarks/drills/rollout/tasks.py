from django.conf import settings

import djbus
from benchmarks.soak.hostages import Hold
from benchmarks.soak.tasks import Receipt, noted
from djbus.tasks.execution.current_job import running


@djbus.task(priority=100)
def held(token: str) -> Receipt:
    """A hostage that is not atomic, so that only its claim number can fence its outcome."""
    with noted("plain", token) as receipt:
        claim = running.get()
        Hold(settings.SOAK_FOLDER, token).stay(claim.id, claim.number)
        return receipt
