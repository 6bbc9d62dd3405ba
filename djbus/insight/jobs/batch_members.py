"""Which jobs belong to a batch. A job's own row names only its innermost batch."""

from django.db.models import Q

from djbus.insight.base.snapshot import Snapshot
from djbus.models import Batch

_MOST_NAMED = 1000
_FAMILY = """
    WITH RECURSIVE family (id) AS (
        SELECT %(batch)s::bigint
        UNION ALL
        SELECT child.id FROM family f, LATERAL (
            SELECT b.id FROM djbus_batch b WHERE b.parent = f.id ORDER BY b.id LIMIT %(most)s
        ) child
    )
    SELECT id FROM family LIMIT %(most)s
"""


def condition(snapshot: Snapshot, batch: int) -> Q:
    """Match members, in inner batches too. The condition fits all three tables of jobs."""
    family = [one for (one,) in snapshot.rows(_FAMILY, {"batch": batch, "most": _MOST_NAMED + 1})]
    if len(family) <= _MOST_NAMED:
        return Q(batch__in=family)
    inside = Batch.objects.filter(id__gte=batch, lineage__contains=[batch])
    return Q(batch__gte=batch, batch__in=inside.values("id"))
