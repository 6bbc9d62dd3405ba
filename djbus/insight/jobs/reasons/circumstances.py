"""Everything besides a job's own row that its reason depends on, read once for a page of jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from djbus.insight.base.reasons import Reason
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.database import obstacles, row_locks
from djbus.insight.database.obstacles import Obstacle
from djbus.insight.database.row_locks import RowLock
from djbus.insight.jobs import chunks
from djbus.insight.jobs import reads as job_reads
from djbus.insight.jobs.reads import JobView
from djbus.insight.jobs.reasons import turns
from djbus.insight.jobs.reasons.turns import Turn
from djbus.insight.limits import holders
from djbus.insight.limits.holders import Holders, LimitUsage
from djbus.insight.processes import fleet
from djbus.insight.queues import fair_keys
from djbus.insight.queues import reads as queue_reads
from djbus.insight.queues.pauses import Pause
from djbus.store.arrays import integers

MOST_STEPS = 100
# The walk reads this many dependencies of the job itself, and of each job on the way.
WIDTH_AT_FIRST = 200
_WIDTH_ON_THE_WAY = 10
_WIDTH = "CASE w.steps WHEN 0 THEN %(first)s ELSE %(later)s END"
# A dead job among the dependencies past those that are read. The shorter of the two is searched.
_DEAD_BEYOND = """
    CASE WHEN job.unread <= 0 THEN NULL
    WHEN (SELECT count(*) FROM (SELECT FROM djbus_deadjob LIMIT job.unread) few) < job.unread THEN (
        SELECT dead.id FROM djbus_deadjob dead WHERE EXISTS (
            SELECT FROM djbus_dependency d WHERE d.needs = dead.id AND d.job_id = w.id
            ORDER BY d.needs, d.job_id OFFSET 0
        ) LIMIT 1
    ) ELSE (
        SELECT d.needs FROM djbus_dependency d WHERE d.job_id = w.id AND d.rank >= job.position
            AND EXISTS (SELECT FROM djbus_deadjob dead WHERE dead.id = d.needs OFFSET 0)
        LIMIT 1
    ) END
"""
# A job waits on its first unfinished dependency, but the walk prefers a later one that died.
_HELD = f"""
    SELECT id AS start, id, 0 AS steps, NULL::bigint AS nearest, 0::bigint AS done,
        0::bigint AS seen
    FROM unnest(%(held)s::bigint[]) id
    UNION ALL
    SELECT w.start, next.needs, w.steps + 1, coalesce(w.nearest, next.needs),
        CASE w.steps WHEN 0 THEN job.position + next.done ELSE w.done END,
        CASE w.steps WHEN 0 THEN job.position + next.seen ELSE w.seen END
    FROM held w, LATERAL (
        -- `dependencies` does not count the children of a call.
        SELECT j.position, (
            SELECT d.rank + 1 FROM djbus_dependency d WHERE d.job_id = j.id
            ORDER BY d.rank DESC LIMIT 1
        ) - j.position - {_WIDTH} AS unread FROM djbus_job j
        WHERE j.id = w.id AND split_part(j.waits_on, ':', 1) = 'after' OFFSET 0
    ) job, LATERAL (
        SELECT count(*) FILTER (WHERE s.state = 'succeeded') AS done, count(*) AS seen, coalesce(
            (array_agg(open.needs ORDER BY s.state <> 'dropped', open.rank)
                FILTER (WHERE s.state IN ('dropped', 'dead')))[1],
            {_DEAD_BEYOND},
            (array_agg(open.needs ORDER BY open.rank) FILTER (WHERE s.state <> 'succeeded'))[1]
        ) AS needs FROM (
            SELECT d.rank, d.needs FROM djbus_dependency d
            WHERE d.job_id = w.id AND d.rank >= job.position ORDER BY d.rank LIMIT {_WIDTH}
        ) open, djbus_dependency_state(open.needs) s (state)
    ) next
    WHERE w.steps < %(most)s
"""
# Which dependency had a job cancelled is not stored. If none of its first dependencies did, the
# walk searches the jobs that were cancelled, discarded or expired just before it.
_CANCELLED = f"""
    SELECT id AS start, id, 0 AS steps, NULL::bigint AS nearest
    FROM unnest(%(cancelled)s::bigint[]) id
    UNION ALL
    SELECT w.start, next.needs, w.steps + 1, coalesce(w.nearest, next.needs)
    FROM cancelled w, LATERAL (
        SELECT f.finished_at FROM djbus_finishedjob f
        WHERE f.id = w.id AND f.cause = 'dependency' OFFSET 0
    ) job, LATERAL (
        SELECT coalesce((
            SELECT first.needs FROM (
                SELECT d.needs FROM djbus_dependency d WHERE d.job_id = w.id
                ORDER BY d.rank LIMIT {_WIDTH}
            ) first, LATERAL (
                SELECT f.outcome, f.finished_at FROM djbus_finishedjob f
                WHERE f.id = first.needs OFFSET 0
            ) ended
            WHERE ended.outcome <> 'succeeded' AND ended.finished_at <= job.finished_at
            ORDER BY ended.finished_at LIMIT 1
        ), (
            SELECT ended.id
            FROM unnest('{{cancelled,discarded,expired}}'::text[]) o (name), LATERAL (
                SELECT f.id, f.finished_at FROM djbus_finishedjob f WHERE f.outcome <> 'succeeded'
                    AND f.outcome = o.name AND f.finished_at <= job.finished_at
                ORDER BY f.finished_at DESC LIMIT {_WIDTH}
            ) ended WHERE EXISTS (
                SELECT FROM djbus_dependency d WHERE d.needs = ended.id AND d.job_id = w.id OFFSET 0
            ) ORDER BY ended.finished_at LIMIT 1
        )) AS needs OFFSET 0
    ) next
    WHERE w.steps < %(most)s AND next.needs IS NOT NULL
"""
_WALKS = f"""
    WITH RECURSIVE held AS ({_HELD}), cancelled AS ({_CANCELLED})
    SELECT start, (array_agg(id ORDER BY steps DESC) FILTER (WHERE id IS NOT NULL))[1],
        max(steps) FILTER (WHERE id IS NOT NULL), max(nearest), max(done), max(seen)
    FROM (SELECT * FROM held UNION ALL SELECT *, 0, 0 FROM cancelled) walked GROUP BY start
"""


class Chain(NamedTuple):
    # The job at which the walk stopped. After no steps, that is the starting job.
    end: JobView
    steps: int
    # The job's own dependency on the way there.
    nearest: int | None
    # How many of a waiting job's dependencies are known to have succeeded, and how many were read.
    done: int
    seen: int

    @property
    def is_cut_short(self) -> bool:
        goes_on = self.end.waits_for_jobs or self.end.cause == "dependency"
        return goes_on and self.steps >= MOST_STEPS


def read_chains(snapshot: Snapshot, found: Sequence[JobView]) -> dict[int, Chain]:
    """Walk back along dependencies, to the job that holds each job up or had it cancelled."""
    arguments = {
        "held": integers(job.id for job in found if job.waits_for_jobs),
        "cancelled": integers(job.id for job in found if job.cause == "dependency"),
        "most": MOST_STEPS,
        "first": WIDTH_AT_FIRST,
        "later": _WIDTH_ON_THE_WAY,
    }
    rows = snapshot.rows(_WALKS, arguments)
    ends = {job.id: job for job in job_reads.load(snapshot, [row[1] for row in rows])}
    # In a caller's own transaction, a job may be deleted between the two queries.
    return {start: Chain(ends[end], *rest) for start, end, *rest in rows if end in ends}


@dataclass(frozen=True)
class Circumstances:
    now: datetime
    fleet: fleet.Fleet
    queues: Mapping[str, queue_reads.QueueState]
    # For each ready job, where it stands in its queue.
    turns: Mapping[int, Turn]
    paused_keys: Mapping[str, Pause]
    paused_tasks: Mapping[str, Pause]
    holders: Mapping[str, Holders]
    usage: Mapping[int, LimitUsage]
    # For each job that waits for other jobs, or was cancelled because of one.
    chains: Mapping[int, Chain]
    obstacles: Sequence[Obstacle]
    row_locks: Mapping[int, RowLock]
    # For an item that is filling or running, the items in its chunk.
    chunk_items: Mapping[int, int]
    # The reasons of the jobs at which those chains end, unless they wait for jobs too.
    end_reasons: Mapping[int, Reason] = field(default_factory=dict)

    def holding(self, key: str | None) -> Holders:
        return self.holders[key or ""]


def read(snapshot: Snapshot, jobs: Sequence[JobView], chains: Mapping[int, Chain]) -> Circumstances:
    queue_reads.read(snapshot)  # Even for no jobs, so that a page's number of queries is fixed.
    limited = [job for job in jobs if job.limits and not job.waits_for_jobs]
    waiting = [job for job in limited if job.state in ("ready", "blocked")]
    keys = {job.key(kind) for job in waiting for kind in ("concurrency", "order")}
    keys |= {job.key("unique") for job in limited if job.state == "dead"}
    queues = {job.queue: queue_reads.named(snapshot, job.queue) for job in jobs}
    return Circumstances(
        snapshot.now,
        fleet.read(snapshot),
        queues,
        turns.read(snapshot, [job for job in jobs if job.state == "ready"], queues),
        fair_keys.paused(snapshot) if any(job.key("fair") for job in limited) else {},
        holders.paused_tasks(snapshot),
        holders.of_keys(snapshot, filter(None, keys)),
        holders.usage(snapshot, waiting),
        chains,
        obstacles.read(snapshot),
        row_locks.of_jobs(snapshot, (job.id for job in jobs)),
        chunks.counts(snapshot, limited),
    )
