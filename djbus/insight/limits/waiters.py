"""How many jobs are blocked on keys, in all and on each."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import CAP, Count
from djbus.store.arrays import texts

# Counting keys, or the waiters of each key, costs more than counting jobs, so it stops sooner.
MOST_COUNTED = 2000
# Jobs that wait for jobs, on "after:<id>", sort before every key and are left out.
_TOTALS = """
    WITH RECURSIVE heads AS (
        (
            SELECT j.waits_on, j.run_at FROM djbus_job j
            WHERE j.state = 'blocked' AND j.waits_on > 'after;'
            ORDER BY j.waits_on, j.position LIMIT 1
        ) UNION ALL SELECT next.waits_on, next.run_at FROM heads h, LATERAL (
            -- A line is not a key of its own, so one step skips all lines.
            SELECT j.waits_on, j.run_at FROM djbus_job j WHERE j.state = 'blocked' AND j.waits_on >
                CASE split_part(h.waits_on, ':', 1) WHEN 'line' THEN 'line;' ELSE h.waits_on END
            ORDER BY j.waits_on, j.position LIMIT 1
        ) next
    ), first_heads AS (
        SELECT waits_on, run_at FROM heads WHERE split_part(waits_on, ':', 1) <> 'line'
        LIMIT %(most)s
    ), blocked AS (
        SELECT j.run_at FROM djbus_job j WHERE j.state = 'blocked' AND j.waits_on > 'after;'
        ORDER BY j.waits_on, j.position LIMIT %(cap)s
    ), full_keys AS (
        SELECT waits_on FROM first_heads
        WHERE split_part(waits_on, ':', 1) IN ('concurrency', 'rate', 'order')
        UNION (
            SELECT j.slot_key FROM djbus_job j WHERE j.slot_key IS NOT NULL GROUP BY j.slot_key
            HAVING count(*) >= min(
                djbus_limit_size(j.limits, (SELECT djbus_declared_sizes()) -> j.task, 'size')
            ) ORDER BY j.slot_key LIMIT %(most)s
        )
    )
    SELECT (SELECT count(*) FROM blocked),
        least((SELECT min(run_at) FROM blocked), (SELECT min(run_at) FROM first_heads)),
        (SELECT count(*) FROM djbus_job j WHERE j.slot_key IS NOT NULL),
        (SELECT count(*) FROM full_keys)
"""
# A job with both a concurrency and a rate key may wait in a line, "line:<concurrency>\t<rate>". So
# a concurrency key's lines are a range of names, while a rate key's must be searched for.
_ON_EACH = """
    WITH lines AS MATERIALIZED (
        SELECT split_part(l.name, E'\\t', 2) AS rate, array_agg(l.name) AS names FROM djbus_lock l
        WHERE %(has_rates)s AND l.name > 'line:' AND l.name < 'line;'
            AND split_part(l.name, E'\\t', 2) = ANY (%(names)s::text[])
        GROUP BY 1
    )
    SELECT k.name, waiting.* FROM unnest(%(names)s::text[]) k (name)
    LEFT JOIN lines ON lines.rate = k.name, LATERAL (
        SELECT count(*), min(run_at) FROM (
            SELECT w.run_at FROM unnest(k.name COLLATE "C" || lines.names) place (name), LATERAL (
                SELECT j.run_at FROM djbus_job j
                WHERE j.state = 'blocked' AND j.waits_on = place.name
                ORDER BY j.position LIMIT %(cap)s
            ) w UNION ALL (
                SELECT j.run_at FROM djbus_job j
                WHERE j.state = 'blocked' AND j.waits_on > 'line:' || k.name || E'\\t'
                    AND j.waits_on < 'line:' || k.name || E'\\n'
                ORDER BY j.waits_on, j.position
            ) LIMIT %(cap)s
        ) first
    ) waiting
"""
_DEAD_HEADS = """
    SELECT head.order_key, head.id FROM (
        SELECT DISTINCT ON (d.order_key) d.order_key, d.id FROM djbus_deadjob d
        WHERE d.order_key IS NOT NULL ORDER BY d.order_key, d.id LIMIT 1000
    ) head WHERE EXISTS (
        SELECT FROM djbus_job j
        WHERE j.order_key = head.order_key AND j.id > head.id AND j.process IS NULL OFFSET 0
    )
"""
# The two indexes take turns to skip to each other's next id, so the shorter bounds the cost.
_DEAD_DEPENDENCIES = """
    WITH RECURSIVE met (dead, needed) AS (
        SELECT NULL::bigint, max(d.id) FROM djbus_deadjob d
        UNION ALL
        SELECT dead.id, (SELECT max(d.needs) FROM djbus_dependency d WHERE d.needs <= dead.id)
        FROM met, LATERAL (
            SELECT d.id FROM djbus_deadjob d
            WHERE d.id <= met.needed - (met.dead IS NOT DISTINCT FROM met.needed)::integer
            ORDER BY d.id DESC LIMIT 1
        ) dead WHERE met.needed IS NOT NULL
    )
    SELECT met.dead FROM met WHERE met.dead = met.needed AND EXISTS (
        SELECT FROM djbus_dependency d WHERE d.needs = met.dead
            AND EXISTS (SELECT FROM djbus_job j WHERE j.id = d.job_id OFFSET 0) OFFSET 0
    ) LIMIT 1000
"""


class Totals(NamedTuple):
    blocked: Count
    oldest: datetime | None
    slots_held: int
    full_keys: Count


class Waiters(NamedTuple):
    jobs: Count = Count(0)
    oldest: datetime | None = None


def _count(found: int) -> Count:
    return Count(min(found, MOST_COUNTED), found > MOST_COUNTED)


def totals(snapshot: Snapshot) -> Totals:
    caps = {"cap": CAP + 1, "most": MOST_COUNTED + 1}
    [(blocked, oldest, held, full)] = snapshot.rows(_TOTALS, caps)
    return Totals(Count.capped(blocked), oldest, held, _count(full))


def on_each(snapshot: Snapshot, of: Iterable[str]) -> dict[str, Waiters]:
    """Count the waiters of each key. A job in a line counts for both of the line's keys."""
    wanted = list(of)
    has_rates = any(name.startswith("rate:") for name in wanted)
    arguments = {"names": texts(wanted), "has_rates": has_rates, "cap": MOST_COUNTED + 1}
    return {
        name: Waiters(_count(jobs), oldest)
        for name, jobs, oldest in snapshot.rows(_ON_EACH, arguments)
    }


def behind_the_dead(snapshot: Snapshot) -> list[tuple[str, int]]:
    """List ordered keys on which jobs wait behind a dead job, each with that job's id."""
    return snapshot.rows(_DEAD_HEADS)


def dead_dependencies(snapshot: Snapshot) -> list[int]:
    """List up to 1,000 dead jobs that other jobs wait for, the newest first."""
    return [job for (job,) in snapshot.rows(_DEAD_DEPENDENCIES)]
