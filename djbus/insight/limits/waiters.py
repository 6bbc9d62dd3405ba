"""How many jobs are blocked on keys, in all and on each."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import CAP, Count
from djbus.store.arrays import texts

# Counts of keys, and of each key's waiters, stop here: they cost more than a count of jobs.
MOST_COUNTED = 2000
# Jobs that wait for jobs, on "after:<id>", sort before every key and are left out.
_TOTALS = """
    WITH RECURSIVE heads AS (
        (
            SELECT waits_on, run_at FROM djbus_job WHERE state = 'blocked' AND waits_on > 'after;'
            ORDER BY waits_on, position LIMIT 1
        )
        UNION ALL
        SELECT n.* FROM heads h, LATERAL (
            SELECT waits_on, run_at FROM djbus_job
            -- A line is no key of its own, so all of them are passed in one step.
            WHERE state = 'blocked'
                AND waits_on > CASE WHEN left(h.waits_on, 1) = 'l' THEN 'line;' ELSE h.waits_on END
            ORDER BY waits_on, position LIMIT 1
        ) n
    ), first_heads AS (
        SELECT * FROM heads WHERE left(waits_on, 1) <> 'l' LIMIT %(most)s
    ), blocked AS (
        SELECT run_at FROM djbus_job WHERE state = 'blocked' AND waits_on > 'after;'
        ORDER BY waits_on, position LIMIT %(cap)s
    )
    SELECT (SELECT count(*) FROM blocked),
        least((SELECT min(run_at) FROM blocked), (SELECT min(run_at) FROM first_heads)),
        (SELECT count(*) FROM djbus_job WHERE slot_key IS NOT NULL),
        (
            SELECT count(*) FROM (
                SELECT waits_on FROM first_heads WHERE left(waits_on, 1) IN ('c', 'r', 'o')
                UNION (
                    SELECT slot_key FROM djbus_job WHERE slot_key IS NOT NULL GROUP BY slot_key
                    HAVING count(*) >= min(
                        djbus_limit_size(limits, (SELECT djbus_declared_sizes()) -> task, 'size')
                    )
                    ORDER BY slot_key LIMIT %(most)s
                )
            ) full_keys
        )
"""
# The lines of a concurrency key are a range of names, and those of a rate key must be searched for.
_ON_EACH = """
    WITH lines AS MATERIALIZED (
        SELECT split_part(name, E'\\t', 2) AS rate, array_agg(name) AS names FROM djbus_lock
        WHERE %(has_rates)s AND name > 'line:' AND name < 'line;'
            AND split_part(name, E'\\t', 2) = ANY (%(names)s::text[])
        GROUP BY 1
    )
    SELECT k.name, w.* FROM unnest(%(names)s::text[]) k (name)
    LEFT JOIN lines ON lines.rate = k.name, LATERAL (
        SELECT count(*), min(run_at) FROM (
            SELECT j.run_at FROM unnest(k.name COLLATE "C" || lines.names) place, LATERAL (
                SELECT run_at FROM djbus_job WHERE state = 'blocked' AND waits_on = place
                ORDER BY position LIMIT %(cap)s
            ) j
            UNION ALL (
                SELECT run_at FROM djbus_job
                WHERE state = 'blocked' AND waits_on > 'line:' || k.name || E'\\t'
                    AND waits_on < 'line:' || k.name || E'\\n'
                ORDER BY waits_on, position
            ) LIMIT %(cap)s
        ) first
    ) w
"""
_DEAD_HEADS = """
    SELECT order_key, id FROM (
        SELECT DISTINCT ON (order_key) order_key, id FROM djbus_deadjob WHERE order_key IS NOT NULL
        ORDER BY order_key, id LIMIT 1000
    ) d WHERE EXISTS (
        SELECT FROM djbus_job j
        WHERE j.order_key = d.order_key AND j.id > d.id AND j.process IS NULL OFFSET 0
    )
"""
_DEAD_DEPENDENCIES = """
    SELECT id FROM (SELECT id FROM djbus_deadjob ORDER BY finished_at DESC, id DESC LIMIT 1000) d
    WHERE EXISTS (
        SELECT FROM (
            SELECT job_id FROM djbus_dependency WHERE needs = d.id ORDER BY job_id DESC LIMIT 10
        ) n WHERE EXISTS (SELECT FROM djbus_job j WHERE j.id = n.job_id OFFSET 0)
    )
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
    """A job that waits in a line counts for both of the line's keys."""
    wanted = list(of)
    has_rates = any(name.startswith("rate:") for name in wanted)
    arguments = {"names": texts(wanted), "has_rates": has_rates, "cap": MOST_COUNTED + 1}
    return {
        name: Waiters(_count(jobs), oldest)
        for name, jobs, oldest in snapshot.rows(_ON_EACH, arguments)
    }


def behind_the_dead(snapshot: Snapshot) -> list[tuple[str, int]]:
    """Some ordered keys on which jobs wait behind a dead job, each with that job."""
    return snapshot.rows(_DEAD_HEADS)


def dead_dependencies(snapshot: Snapshot) -> list[int]:
    """Of the newest dead jobs, those that other jobs wait for."""
    return [job for (job,) in snapshot.rows(_DEAD_DEPENDENCIES)]
