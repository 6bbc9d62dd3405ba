-- What the first `p_limit` tallies add to `djbus_total`. It is STABLE, so it sees the tallies that
-- the calling statement sees, even if that statement deletes them.
--
-- The first 100 queues ever tallied have totals of their own, and the others share the name ''.
-- Queues get their places in the order of the tallies, so a reader never counts under '' what
-- `roll_up` later counts under a name. Time is rounded for each tally, because a sum of floats
-- depends on their order, and a counter that falls by its last digit is taken for one that was
-- reset.
CREATE FUNCTION djbus_pending_totals(p_limit integer)
RETURNS TABLE (queue text, kind text, doubling smallint, jobs bigint, microseconds numeric)
LANGUAGE sql STABLE {pinned} AS $$
    WITH parts AS (
        SELECT t.queue, p.kind, p.bucket / 3 AS doubling, min(t.id) AS first, sum(t.jobs) AS jobs,
            sum(round(p.microseconds)::numeric) AS microseconds
        FROM (
            SELECT id, queue, outcome, jobs, run_bucket, wait_bucket, run_seconds FROM djbus_tally
            ORDER BY id LIMIT $1
        ) t, LATERAL (VALUES
            (t.outcome, 0, 0),
            ('run', t.run_bucket, abs(t.run_seconds) * 1e6),
            -- A tally has no sum of waits. The middle of its bucket is within 13% of each.
            ('wait', t.wait_bucket, t.jobs * 2 ^ ((t.wait_bucket + 0.5::float8) / 3))
        ) p (kind, bucket, microseconds)
        WHERE p.bucket IS NOT NULL GROUP BY 1, 2, 3
    ), named AS (
        SELECT c.queue FROM (
            SELECT o.queue, 0 AS first FROM djbus_total o WHERE o.queue <> ''
            UNION ALL SELECT a.queue, a.first FROM parts a
        ) c GROUP BY c.queue ORDER BY min(c.first) LIMIT 100
    )
    SELECT CASE WHEN a.queue IN (SELECT l.queue FROM named l) THEN a.queue ELSE '' END, a.kind,
        a.doubling::smallint, sum(a.jobs)::bigint, coalesce(sum(a.microseconds), 0)
    FROM parts a GROUP BY 1, 2, 3
$$;
