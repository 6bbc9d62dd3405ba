"""How many items are in the chunk that a job runs in, or waits to fill."""

from collections.abc import Sequence
from math import isqrt

from djbus.insight.base.snapshot import Snapshot
from djbus.insight.jobs.reads import JobView
from djbus.store.arrays import integers, texts

# Filling items are counted once for each group, from where `form_chunks` would look for them.
_COUNTS = """
    WITH filling AS MATERIALIZED (
        SELECT array_agg(j.id) AS ids, djbus_count_items(
            -1, djbus_item_group(j.limits, j.crashes),
            djbus_item_place('scheduled', NULL, least(min(j.run_at), now()) - interval '5 s'),
            max((j.limits -> 'chunk_size')::integer), '{}', now()
        ) AS items FROM djbus_job j
        WHERE j.id = ANY (%(filling)s::bigint[]) GROUP BY djbus_item_group(j.limits, j.crashes)
    )
    SELECT unnest(ids), items FROM filling
    UNION ALL
    SELECT id, items FROM (
        SELECT j.id, count(*) OVER (
            PARTITION BY j.process, j.claimed_at, djbus_item_group(j.limits, j.crashes)
        ) AS items FROM djbus_job j
        WHERE j.state = 'running' AND j.process = ANY (%(processes)s::text[])
    ) claimed WHERE id = ANY (%(running)s::bigint[])
"""


def is_filling(job: JobView) -> bool:
    return job.state == "scheduled" and job.cause == "filling_chunk"


def size_for(job: JobView) -> int:
    """The most items that this item's chunk may have, as `form_chunks` decides it."""
    limits = job.limits or {}
    size: int = limits["chunk_size"]
    after_crashes = size if not job.crashes else isqrt(size) if job.crashes == 1 else 1
    return min(after_crashes, int(limits.get("chunk_most", size)))


def counts(snapshot: Snapshot, jobs: Sequence[JobView]) -> dict[int, int]:
    """For each filling or running item, the items of its chunk. It omits what it cannot tell."""
    items = {job.id: job for job in jobs if job.key("chunk")}
    running = [job for job in items.values() if job.state == "running"]
    arguments = {
        "filling": integers(job.id for job in items.values() if is_filling(job)),
        "running": integers(job.id for job in running),
        "processes": texts({job.process or "" for job in running}),
    }
    found = {}
    for job, together in snapshot.rows(_COUNTS, arguments):
        size = size_for(items[job])
        # One claim may take several chunks, and no row says which of them is the short one.
        if is_filling(items[job]) or together <= size or together % size == 0:
            found[job] = min(max(together, 1), size)
    return found
