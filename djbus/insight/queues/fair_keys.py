"""The fair keys of a queue: their backlogs, weights, pauses and recent shares of thread time.

Every read hops through `djbus_job_fair` or has a cap, so neither a backlog nor many keys slow it.
"""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from djbus.insight.base.snapshot import Snapshot, remembered
from djbus.insight.base.wording import CAP, Count
from djbus.insight.queues.pauses import Pause
from djbus.store.arrays import texts

# The name under which the jobs that have no key are counted.
NO_KEY = ""
_RECENT_JOBS = 5000
_BLOCKED_JOBS = 50_000

_LANES = """
    lanes (lane) AS (
        (
            SELECT j.position >> 51 FROM djbus_job j
            WHERE j.state = 'ready' AND j.queue = %(queue)s ORDER BY j.position LIMIT 1
        ) UNION ALL SELECT next.lane FROM lanes l, LATERAL (
            SELECT j.position >> 51 AS lane FROM djbus_job j
            WHERE j.state = 'ready' AND j.queue = %(queue)s AND j.position >= (l.lane + 1) << 51
            ORDER BY j.position LIMIT 1
        ) next
    )
"""
_NAMES = f"""
    WITH RECURSIVE {_LANES}
    SELECT k.key FROM lanes l, LATERAL (
        WITH RECURSIVE walk (key) AS (
            SELECT n.key FROM djbus_next_fair_key(%(queue)s, l.lane, %(after)s) n
            UNION ALL SELECT n.key FROM walk w, djbus_next_fair_key(%(queue)s, l.lane, w.key) n
        )
        SELECT w.key FROM walk w LIMIT %(most)s
    ) k
"""
_OF_KEY = """
    FROM djbus_job j
    WHERE j.state = 'ready' AND j.limits ? 'fair'
        AND djbus_lane_hash(j.queue, j.position >> 51) = djbus_lane_hash(%(queue)s, l.lane)
        AND (j.limits ->> 'fair') COLLATE "C" = k.name COLLATE "C"
    ORDER BY j.position & 2251799813685247
"""
_BACKLOGS = f"""
    WITH RECURSIVE {_LANES}, declared AS MATERIALIZED (SELECT djbus_declared_sizes() AS sizes)
    SELECT k.name, (
        SELECT count(*) FROM (
            SELECT FROM lanes l, LATERAL (SELECT {_OF_KEY} LIMIT %(most)s) j LIMIT %(most)s
        ) capped
    ), head.run_at, head.id, djbus_limit_size(head.limits, d.sizes -> head.task, 'weight')
    FROM declared d, unnest(%(names)s::text[]) k (name), LATERAL (
        SELECT j.run_at, j.id, j.limits, j.task
        FROM lanes l, LATERAL (SELECT j.run_at, j.id, j.limits, j.task {_OF_KEY} LIMIT 1) j
        ORDER BY j.run_at LIMIT 1
    ) head
"""
_UNKEYED = f"""
    WITH RECURSIVE {_LANES}
    SELECT count(*), min(j.run_at) FROM lanes l, LATERAL (
        SELECT j.run_at FROM djbus_job j
        WHERE l.lane & 7 <> 7 AND j.state = 'ready' AND j.queue = %(queue)s
            AND j.position >= l.lane << 51 AND j.position < (l.lane + 1) << 51
            AND j.limits ->> 'fair' IS NULL
        ORDER BY j.position LIMIT %(most)s
    ) j
"""
# No index has the blocked jobs by queue, so the cap is on those of the whole site.
_BLOCKED = """
    SELECT CASE WHEN j.queue = %(queue)s THEN coalesce(j.limits ->> 'fair', '') END,
        count(*), min(j.id)
    FROM (
        SELECT j.id, j.queue, j.limits FROM djbus_job j WHERE j.state = 'blocked'
        ORDER BY j.waits_on, j.position LIMIT %(most)s
    ) j GROUP BY 1 ORDER BY 1
"""
_SUCCEEDED = " UNION ALL ".join(
    f"""(
        SELECT f.id, f.queue, f.limits, f.outcome, f.last_started_at, f.finished_at
        FROM djbus_finishedjob f
        WHERE f.keep_until {test} AND f.finished_at > now() - interval '5 min'
        ORDER BY f.finished_at DESC LIMIT %(most)s
    )"""
    for test in ("IS NULL", "IS NOT NULL")
)
# The period is cut to what the capped reads cover, or long jobs would count for too much.
# Items that began together fill as few chunks as they can, and each chunk's time counts once.
_USAGE = f"""
    WITH ended AS MATERIALIZED (
        SELECT * FROM ({_SUCCEEDED}) f ORDER BY f.finished_at DESC LIMIT %(most)s
    ), failed AS MATERIALIZED (
        SELECT e.job_id, e.queue, e.started_at, e.failed_at FROM djbus_failedevent e
        ORDER BY e.id DESC LIMIT %(most)s
    ), period AS MATERIALIZED (
        SELECT greatest(
            now() - interval '5 min',
            (SELECT min(f.finished_at) FROM ended f HAVING count(*) = %(most)s),
            (SELECT min(e.failed_at) FROM failed e HAVING count(*) = %(most)s)
        ) AS start
    ), runs (id, limits, began, ended) AS (
        SELECT f.id, f.limits, f.last_started_at, f.finished_at FROM ended f
        WHERE f.queue = %(queue)s AND f.outcome = 'succeeded'
        UNION ALL
        SELECT e.job_id, coalesce(
            (SELECT j.limits FROM djbus_job j WHERE j.id = e.job_id),
            (SELECT d.limits FROM djbus_deadjob d WHERE d.id = e.job_id),
            (SELECT f.limits FROM djbus_finishedjob f WHERE f.id = e.job_id)
        ), e.started_at, e.failed_at
        FROM failed e, period p WHERE e.queue = %(queue)s AND e.failed_at >= p.start
        UNION ALL (
            SELECT j.id, j.limits, j.claimed_at, clock_timestamp() FROM djbus_job j
            WHERE j.state = 'running' AND j.queue = %(queue)s ORDER BY j.process LIMIT %(most)s
        )
    ), calls AS (
        SELECT coalesce(r.limits ->> 'fair', '') AS key,
            avg(greatest(date_part('epoch', r.ended - greatest(r.began, p.start)), 0))
                * ceil(sum(1.0 / coalesce(
                    least(r.limits -> 'chunk_most', r.limits -> 'chunk_size')::integer, 1
                ))::numeric(20, 6)) AS seconds,
            max(r.id) AS job, max((r.limits ->> 'weight')::float8) AS weight
        FROM runs r, period p WHERE r.began IS NOT NULL AND r.ended >= p.start
        GROUP BY 1, r.limits ->> 'chunk', CASE WHEN r.limits ? 'chunk' THEN r.began END
    )
    SELECT c.key, sum(c.seconds), max(c.job), max(c.weight) FROM calls c GROUP BY 1
"""
_PAUSED = """
    SELECT k.name, k.paused_at, k.paused_until, k.paused_by, k.pause_reason FROM djbus_fairkey k
    WHERE k.paused_at IS NOT NULL AND coalesce(k.paused_until > clock_timestamp(), true)
    ORDER BY k.name
"""
_WEIGHTS = """
    SELECT k.name, k.weight FROM djbus_fairkey k
    WHERE k.name = ANY (%s::text[]) AND k.weight IS NOT NULL
"""


class Backlog(NamedTuple):
    ready: Count = Count(0)
    # When the job that has waited longest became ready, its id and its weight.
    oldest: datetime | None = None
    job: int | None = None
    weight: float | None = None


class Blocked(NamedTuple):
    # By key, in order of name: how many of its jobs are blocked, and the id of one.
    jobs: dict[str, int]
    samples: dict[str, int]
    is_capped: bool

    def of(self, name: str) -> Count:
        return Count.capped(self.jobs.get(name, 0), more=self.is_capped)


class Usage(NamedTuple):
    # Its part of the thread time that the queue's jobs used lately, from 0 to 1.
    share: float
    # One of those jobs, and their weight.
    job: int
    weight: float | None


@remembered
def paused(snapshot: Snapshot) -> dict[str, Pause]:
    """A key is paused in every queue at once."""
    return {name: Pause(*rest) for name, *rest in snapshot.rows(_PAUSED)}


def set_weights(snapshot: Snapshot, names: Collection[str]) -> dict[str, float]:
    """The weights that operators have set."""
    return dict(snapshot.rows(_WEIGHTS, [texts(names)]))


def with_ready_jobs(snapshot: Snapshot, queue: str, most: int, after: str = "") -> list[str]:
    """The first keys in order of name."""
    rows = snapshot.rows(_NAMES, {"queue": queue, "after": after, "most": most})
    return sorted({name for (name,) in rows})[:most]


def backlogs(snapshot: Snapshot, queue: str, names: Collection[str]) -> dict[str, Backlog]:
    """A key with no ready job is left out."""
    rows = snapshot.rows(_BACKLOGS, {"queue": queue, "names": texts(names), "most": CAP + 1})
    return {name: Backlog(Count.capped(jobs), *rest) for name, jobs, *rest in rows}


def unkeyed_backlog(snapshot: Snapshot, queue: str) -> Backlog:
    [(jobs, oldest)] = snapshot.rows(_UNKEYED, {"queue": queue, "most": CAP + 1})
    return Backlog(Count.capped(jobs), oldest)


def blocked(snapshot: Snapshot, queue: str) -> Blocked:
    """The backlog of a key whose jobs wait for a limit is blocked, and not ready."""
    rows = snapshot.rows(_BLOCKED, {"queue": queue, "most": _BLOCKED_JOBS})
    own = [row for row in rows if row[0] is not None]
    return Blocked(
        {name: jobs for name, jobs, _ in own},
        {name: job for name, _, job in own},
        sum(row[1] for row in rows) >= _BLOCKED_JOBS,
    )


def recent_usage(snapshot: Snapshot, queue: str) -> dict[str, Usage]:
    """The keys that used threads in the last five minutes, the greatest share first."""
    rows = snapshot.rows(_USAGE, {"queue": queue, "most": _RECENT_JOBS})
    total = sum(row[1] for row in rows) or 1
    ranked = sorted(rows, key=lambda row: (-row[1], row[0]))
    return {name: Usage(seconds / total, job, weight) for name, seconds, job, weight in ranked}
