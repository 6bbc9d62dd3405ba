"""Back along dependencies, to the job that holds another up or that had it cancelled."""

from collections.abc import Sequence
from typing import NamedTuple

from djbus.insight.base.snapshot import Snapshot
from djbus.insight.jobs import reads as job_reads
from djbus.insight.jobs.reads import JobView
from djbus.store.arrays import integers

MOST_STEPS = 100
# How many dependencies are looked at: of the job itself, and of each on the way.
WIDTH_AT_FIRST = 200
_WIDTH_ON_THE_WAY = 10
_WIDTH = "CASE w.steps WHEN 0 THEN %(first)s ELSE %(later)s END"
# A dependant watches its first unfinished dependency, but a later one that has died matters more.
_HELD = f"""
    SELECT id AS start, id, 0 AS steps, NULL::bigint AS nearest, 0::bigint AS done,
        0::bigint AS seen
    FROM unnest(%(held)s::bigint[]) id
    UNION ALL
    SELECT w.start, n.needs, w.steps + 1, coalesce(w.nearest, n.needs),
        CASE w.steps WHEN 0 THEN j.position + n.done ELSE w.done END,
        CASE w.steps WHEN 0 THEN j.position + n.seen ELSE w.seen END
    FROM held w, LATERAL (
        SELECT position FROM djbus_job WHERE id = w.id AND left(waits_on, 6) = 'after:' OFFSET 0
    ) j, LATERAL (
        SELECT count(*) FILTER (WHERE f.fate = 'succeeded') AS done, count(*) AS seen, (
            array_agg(d.needs ORDER BY f.fate <> 'dropped', f.fate <> 'dead', d.rank)
                FILTER (WHERE f.fate <> 'succeeded')
        )[1] AS needs
        FROM (
            SELECT rank, needs FROM djbus_dependency WHERE job_id = w.id AND rank >= j.position
            ORDER BY rank LIMIT {_WIDTH}
        ) d, djbus_dependency_state(d.needs) f
    ) n
    WHERE w.steps < %(most)s
"""
# The cause is not stored. In a wide fan it is found among the jobs that were dropped just before.
_CANCELLED = f"""
    SELECT id AS start, id, 0 AS steps, NULL::bigint AS nearest
    FROM unnest(%(cancelled)s::bigint[]) id
    UNION ALL
    SELECT w.start, n.needs, w.steps + 1, coalesce(w.nearest, n.needs)
    FROM cancelled w, LATERAL (
        SELECT finished_at FROM djbus_finishedjob WHERE id = w.id AND cause = 'dependency' OFFSET 0
    ) j, LATERAL (
        SELECT coalesce((
            SELECT d.needs FROM (
                SELECT needs FROM djbus_dependency WHERE job_id = w.id ORDER BY rank LIMIT {_WIDTH}
            ) d, LATERAL (
                SELECT outcome, finished_at FROM djbus_finishedjob WHERE id = d.needs OFFSET 0
            ) f
            WHERE f.outcome <> 'succeeded' AND f.finished_at <= j.finished_at
            ORDER BY f.finished_at LIMIT 1
        ), (
            SELECT f.id FROM unnest('{{cancelled,discarded,expired}}'::text[]) kind, LATERAL (
                SELECT id, finished_at FROM djbus_finishedjob
                WHERE outcome <> 'succeeded' AND outcome = kind AND finished_at <= j.finished_at
                ORDER BY finished_at DESC LIMIT {_WIDTH}
            ) f
            WHERE EXISTS (
                SELECT FROM djbus_dependency WHERE needs = f.id AND job_id = w.id OFFSET 0
            )
            ORDER BY f.finished_at LIMIT 1
        )) AS needs OFFSET 0
    ) n
    WHERE w.steps < %(most)s AND n.needs IS NOT NULL
"""
_WALKS = f"""
    WITH RECURSIVE held AS ({_HELD}), cancelled AS ({_CANCELLED})
    SELECT start, (array_agg(id ORDER BY steps DESC) FILTER (WHERE id IS NOT NULL))[1],
        max(steps) FILTER (WHERE id IS NOT NULL), max(nearest), max(done), max(seen)
    FROM (SELECT * FROM held UNION ALL SELECT *, 0, 0 FROM cancelled) walked GROUP BY start
"""


class Chain(NamedTuple):
    # Where the walk stopped, which after no steps is the job itself.
    end: JobView
    steps: int
    # The job's own dependency on the way there.
    nearest: int | None
    # Of a waiting job's dependencies: those known to have succeeded, and those accounted for.
    done: int
    seen: int

    @property
    def is_cut_short(self) -> bool:
        goes_on = self.end.waits_for_jobs or self.end.cause == "dependency"
        return goes_on and self.steps >= MOST_STEPS


def read(snapshot: Snapshot, found: Sequence[JobView]) -> dict[int, Chain]:
    """For those that wait for jobs, and those that were cancelled with one."""
    arguments = {
        "held": integers(job.id for job in found if job.waits_for_jobs),
        "cancelled": integers(job.id for job in found if job.cause == "dependency"),
        "most": MOST_STEPS,
        "first": WIDTH_AT_FIRST,
        "later": _WIDTH_ON_THE_WAY,
    }
    rows = snapshot.rows(_WALKS, arguments)
    ends = {job.id: job for job in job_reads.load(snapshot, [row[1] for row in rows])}
    # In a caller's own transaction, a job can go between the two queries.
    return {start: Chain(ends[end], *rest) for start, end, *rest in rows if end in ends}
