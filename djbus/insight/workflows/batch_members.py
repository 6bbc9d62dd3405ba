"""Which jobs belong to a batch. A job's own row names only the innermost."""

from django.db.models import Q

from djbus.insight.base.snapshot import Snapshot
from djbus.models import Batch

_MOST_NAMED = 1000
_FAMILY = """
    WITH RECURSIVE family (id) AS (
        SELECT %(batch)s::bigint
        UNION ALL
        SELECT b.id FROM family f, LATERAL (
            SELECT id FROM djbus_batch WHERE parent = f.id ORDER BY id LIMIT %(most)s
        ) b
    )
    SELECT id FROM family LIMIT %(most)s
"""


def condition(snapshot: Snapshot, batch: int) -> Q:
    """For any of the three tables of jobs. It takes in the inner batches, as the counts do."""
    family = [one for (one,) in snapshot.rows(_FAMILY, {"batch": batch, "most": _MOST_NAMED + 1})]
    if len(family) <= _MOST_NAMED:
        return Q(batch__in=family)
    inside = Batch.objects.filter(id__gte=batch, lineage__contains=[batch])
    return Q(batch__gte=batch, batch__in=inside.values("id"))
