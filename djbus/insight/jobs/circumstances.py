"""Everything besides a job's own row that its reason depends on, read once for a page of jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from djbus.insight.base.reasons import Reason
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import CAP, Count
from djbus.insight.jobs.chains import Chain
from djbus.insight.jobs.reads import JobView
from djbus.insight.limits import holders
from djbus.insight.limits.holders import Holders, LimitUsage
from djbus.insight.processes import fleet
from djbus.insight.queues import reads as queue_reads
from djbus.insight.queues.pauses import Pause
from djbus.store.arrays import integers, texts

# Each queue is scanned once, up to the cap. A binary search then places each job in it.
_AHEAD = """
    WITH lines AS MATERIALIZED (
        SELECT asked.ids, asked.places, ARRAY(
            SELECT j.position FROM djbus_job j
            WHERE j.state = 'ready' AND j.queue = asked.name AND j.position < asked.last
            ORDER BY j.position LIMIT %s
        ) AS line FROM (
            SELECT name, array_agg(id) AS ids, array_agg(place) AS places, max(place) AS last
            FROM unnest(%s::bigint[], %s::text[], %s::bigint[]) a (id, name, place) GROUP BY name
        ) asked
    )
    SELECT id, width_bucket(place - 1, line) FROM lines, unnest(ids, places) one (id, place)
"""


@dataclass(frozen=True)
class Circumstances:
    now: datetime
    fleet: fleet.Fleet
    queues: Mapping[str, queue_reads.QueueState]
    # For each ready job, the number of jobs before it in its queue.
    ahead: Mapping[int, Count]
    paused_tasks: Mapping[str, Pause]
    holders: Mapping[str, Holders]
    usage: Mapping[int, LimitUsage]
    # For each job that waits for other jobs, or was cancelled because of one.
    chains: Mapping[int, Chain]
    # The reasons of the jobs at which those chains end, unless they wait for jobs too.
    end_reasons: Mapping[int, Reason] = field(default_factory=dict)

    def holding(self, key: str | None) -> Holders:
        return self.holders.get(key or "", Holders())


def read(snapshot: Snapshot, jobs: Sequence[JobView], chains: Mapping[int, Chain]) -> Circumstances:
    queue_reads.read(snapshot)  # Even for no jobs, so that a page's number of queries is fixed.
    limited = [job for job in jobs if job.limits and not job.waits_for_jobs]
    waiting = [job for job in limited if job.state in ("ready", "blocked")]
    keys = {job.key(kind) for job in waiting for kind in ("concurrency", "order")}
    keys |= {job.key("unique") for job in limited if job.state == "dead"}
    return Circumstances(
        snapshot.now,
        fleet.read(snapshot),
        {job.queue: queue_reads.named(snapshot, job.queue) for job in jobs},
        _ahead(snapshot, [job for job in jobs if job.state == "ready"]),
        holders.paused_tasks(snapshot),
        holders.of_keys(snapshot, filter(None, keys)),
        holders.usage(snapshot, waiting),
        chains,
    )


def _ahead(snapshot: Snapshot, ready: Sequence[JobView]) -> dict[int, Count]:
    ids, queues = integers(job.id for job in ready), texts(job.queue for job in ready)
    positions = integers(job.position or 0 for job in ready)
    rows = snapshot.rows(_AHEAD, [CAP + 1, ids, queues, positions])
    return {job: Count.capped(count) for job, count in rows}
