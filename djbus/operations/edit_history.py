"""The arguments that a job had before its edits. They are a fact of the job, and go with it."""

from django.utils import timezone

from djbus.conf.clock import utc
from djbus.models import Job
from djbus.tasks.serialization.errors import storable

_MOST_KEPT = 10


def add(job: int, by: str, before: str) -> None:
    """Call this in the transaction that made the job ready. `before` must hold no secret."""
    row = Job.objects.filter(id=job)
    for facts, claim in row.values_list("facts", "claim"):
        at = utc(timezone.now()).isoformat()
        edit = {"at": at, "by": storable(by, 200), "claim": claim, "before": before}
        edits = [*(facts or {}).get("edits", ()), edit][-_MOST_KEPT:]
        row.update(facts={**(facts or {}), "edits": edits})
