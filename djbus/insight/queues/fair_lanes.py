"""What waits in fair lanes once the jobs of paused keys are left out.

Every read hops from key to key through `djbus_job_fair`, so a paused backlog is never scanned.
"""

from collections.abc import Collection
from datetime import datetime

from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import CAP
from djbus.store.arrays import integers, texts

Lane = tuple[str, int]

# These fragments are about the lane `l`. This one gives its keys that are not paused, lazily.
UNPAUSED_KEYS = """
    WITH RECURSIVE walk (name, place) AS (
        SELECT n.* FROM djbus_next_fair_key(l.queue, l.lane, '') n
        UNION ALL SELECT n.* FROM walk w, djbus_next_fair_key(l.queue, l.lane, w.name) n
    )
    SELECT w.name, w.place FROM walk w WHERE w.name <> ALL ((SELECT djbus_paused_keys())::text[])
"""
JOBS_OF_KEY = """
    FROM djbus_job j
    WHERE j.state = 'ready' AND j.limits ? 'fair'
        AND djbus_lane_hash(j.queue, j.position >> 51) = djbus_lane_hash(l.queue, l.lane)
        AND (j.limits ->> 'fair') COLLATE "C" = k.name COLLATE "C"
"""
SERIAL = "(j.position & 2251799813685247)"
LANES = "unnest(%(queues)s::text[], %(lanes)s::bigint[]) l (queue, lane)"

# The oldest job that may run is among the lane's first jobs, or else the first job of some key.
_OLDEST = f"""
    SELECT l.queue, l.lane, coalesce((
        SELECT f.run_at FROM (
            SELECT j.run_at, coalesce(j.limits ->> 'fair', '') AS name FROM djbus_job j
            WHERE j.state = 'ready' AND j.queue = l.queue
                AND j.position >= l.lane << 51 AND j.position < (l.lane + 1) << 51
            ORDER BY j.position LIMIT %(most)s
        ) f WHERE f.name <> ALL (paused.names) LIMIT 1
    ), (
        SELECT j.run_at FROM djbus_job j WHERE j.state = 'ready' AND j.queue = l.queue
            AND j.position = (SELECT min(k.place) FROM ({UNPAUSED_KEYS} LIMIT %(most)s) k)
        LIMIT 1
    )) FROM (SELECT djbus_paused_keys() AS names OFFSET 0) paused, {LANES}
    WHERE (
        SELECT true FROM unnest(paused.names) k (name),
            LATERAL (SELECT {JOBS_OF_KEY} ORDER BY {SERIAL} LIMIT 1) one LIMIT 1
    )
"""
_SIZES = f"""
    SELECT l.queue, l.lane, (
        SELECT count(*) FROM (
            SELECT FROM ({UNPAUSED_KEYS}) k,
                LATERAL (SELECT {JOBS_OF_KEY} ORDER BY {SERIAL} LIMIT %(most)s) one LIMIT %(most)s
        ) capped
    ) FROM {LANES}
"""
_MOST_SEARCHED = 1000


def arguments(lanes: Collection[Lane]) -> dict[str, str]:
    """The arguments of `LANES`."""
    return {"queues": texts(one[0] for one in lanes), "lanes": integers(one[1] for one in lanes)}


def with_paused_keys(snapshot: Snapshot, lanes: Collection[Lane]) -> dict[Lane, datetime | None]:
    """Those that have jobs of a paused key, each with when its oldest other job became ready."""
    rows = snapshot.rows(_OLDEST, {**arguments(lanes), "most": _MOST_SEARCHED}) if lanes else []
    return {(queue, lane): oldest for queue, lane, oldest in rows}


def count_unpaused(snapshot: Snapshot, lanes: Collection[Lane]) -> dict[Lane, int]:
    """Counting stops just past `CAP`."""
    rows = snapshot.rows(_SIZES, {**arguments(lanes), "most": CAP + 1}) if lanes else []
    return {(queue, lane): jobs for queue, lane, jobs in rows}
