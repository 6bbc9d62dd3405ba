"""The secrets of a stored job, for an operator's write that must not leave them in clear."""

from typing import Any

from djbus.db.caller import Caller
from djbus.models import Declaration, FailedEvent
from djbus.store import records
from djbus.tasks.serialization.secret_arguments import KIND, SecretArguments
from djbus.tasks.serialization.secret_values import Scrubber


def declared(task: str) -> dict[str, Any] | None:
    found = Declaration.objects.filter(kind=KIND, key=task, in_force=True)
    return found.values_list("definition", flat=True).first()


def scrubber(job: int) -> Scrubber:
    if (record := records.find(Caller(), job)) is None:
        return Scrubber(SecretArguments(), None)
    return Scrubber(SecretArguments.find(record.task, declared(record.task)), record.payload)


def scrub_failures(job: int) -> None:
    """Call this before a job's arguments change, as nothing tells the old secrets afterwards."""
    if scrub := scrubber(job):
        failures = list(FailedEvent.objects.filter(job_id=job))
        for one in failures:
            one.message, one.traceback = scrub(one.message), scrub(one.traceback)
        FailedEvent.objects.bulk_update(failures, ["message", "traceback"], batch_size=100)
