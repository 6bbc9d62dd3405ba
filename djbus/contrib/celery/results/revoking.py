"""Remote control. A revoke cancels a job, and everything else is refused."""

import time
from functools import lru_cache
from typing import Any, NoReturn

from celery import states
from celery.app import control
from celery.utils.functional import maybe_list
from django.db import transaction

from djbus.contrib.celery.results import lookup
from djbus.db.caller import Caller
from djbus.exceptions import BusError
from djbus.models import StoredValue
from djbus.operations import steps
from djbus.store import values
from djbus.store.claims import Claim, Receipt

# A job that was reserved for longer than this many seconds may have been revoked meanwhile.
_LONG_RESERVED = 0.25


class Control(control.Control):
    def revoke(
        self, task_id: Any, destination: Any = None, terminate: bool = False, **options: Any
    ) -> list[dict[str, Any]] | None:
        """Cancel the tasks that wait, and with `terminate` those that run."""
        caller, backend = Caller(), self.app.backend
        with transaction.atomic(caller.alias):
            unfinished = [
                found
                for found in lookup.find(sorted(map(str, maybe_list(task_id) or ())))
                if backend.get_state(found.name) not in states.READY_STATES
            ]
            jobs = [found.job for found in unfinished if found.job and not found.finished_at]
            steps.drop(jobs, "cancelled", None, dead=False, waiting=True, running=terminate)
            for found in lookup.find(one.name for one in unfinished):
                if found.state != "cancelled":
                    # The task is reserved, or is to be retried, or has not been sent yet.
                    values.put(caller, _key(found.name), b"")
                # A task with no job but a state of its own was started by a worker of Celery's.
                if found.job is None and backend.get_state(found.name) == states.PENDING:
                    backend.mark_as_revoked(found.name, "revoked")
        return [{"djbus": {"ok": f"tasks {task_id} revoked"}}] if options.get("reply") else None

    def broadcast(self, command: str, *args: Any, **kwargs: Any) -> NoReturn:
        raise BusError(
            f"Celery's remote control command {command!r} is not supported on djbus, which has "
            "only revoke and terminate. Use the dashboard or `manage.py bus`."
        )

    def purge(self, connection: Any = None) -> NoReturn:
        self.broadcast("purge")

    discard_all = purge


def is_revoked(task_id: str, claim: Claim, *, was_named: bool) -> bool:
    """Whether the task was revoked at a time when it had no waiting job to cancel.

    `was_named` says that its id was known before it was sent. Most other jobs need no query.
    """
    was_reserved = time.monotonic() - claim.receipt.received > _LONG_RESERVED
    if was_reserved or ((was_named or claim.number > 1) and _has_any(claim.receipt)):
        return StoredValue.objects.filter(key=_key(task_id)).exists()
    return False


@lru_cache(maxsize=8)
def _has_any(_: Receipt) -> bool:
    """The jobs of one claim share this query, or a group's members would each make their own."""
    return StoredValue.objects.filter(key__startswith=_key("")).exists()


def _key(task_id: str) -> str:
    return f"revoked {task_id}"
