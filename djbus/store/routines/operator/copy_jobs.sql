-- Enqueue ended jobs again, as new jobs in no batch; none whose unique key is held. A copy comes
-- after the same jobs, and then has no place yet. Any other is ready at once.
-- A job that never started is not copied once one of those is gone, as that may not have succeeded.
CREATE FUNCTION djbus_copy_jobs(p_ids bigint[])
RETURNS TABLE (job_id bigint, name text, place bigint) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    RETURN QUERY
    WITH originals AS MATERIALIZED (
        SELECT nextval('djbus_job_id_seq') AS fresh, f.*
        FROM (SELECT * FROM djbus_finishedjob WHERE id = ANY (p_ids) ORDER BY id) f
        WHERE f.dependencies IS NULL OR f.started_at IS NOT NULL OR NOT EXISTS (
            SELECT FROM djbus_dependency d WHERE d.job_id = f.id AND coalesce(
                (SELECT id FROM djbus_finishedjob WHERE id = d.needs),
                (SELECT id FROM djbus_job WHERE id = d.needs),
                (SELECT id FROM djbus_deadjob WHERE id = d.needs)
            ) IS NULL OFFSET 0
        )
    ), copies AS (
        INSERT INTO djbus_job AS j (
            id, state, position, enqueued_at, run_at, claim, attempts, max_attempts, redrives,
            crashes, priority, task, queue, payload, overrides, facts, labels, keep, limits,
            unique_key, order_key, on_failure, dependencies, waits_on
        )
        SELECT c.fresh, CASE WHEN c.dependencies > 0 THEN 'blocked' ELSE 'ready' END,
            CASE WHEN c.dependencies > 0 THEN 0 ELSE djbus_queue_position(c.priority, 3, c.fresh) END,
            moment, moment, 0, 0, c.max_attempts, 0, 0,
            c.priority, c.task, c.queue, coalesce(nullif(c.payload, ''), (
                SELECT djbus_delivery_payload(e) FROM djbus_publishedevent e WHERE e.id = c.event
            ), ''),
            -- A copy is no run of a deploy or recurring entry. See `store/facts.py` on `overrides`.
            CASE WHEN c.overrides::jsonb ? 'origin' THEN (c.overrides::jsonb - 'origin')::text
                ELSE c.overrides END,
            nullif(c.facts - 'origin', '{}'), c.labels, c.keep,
            c.limits, c.limits ->> 'unique', c.limits ->> 'order', c.on_failure - 'fired',
            c.dependencies, CASE WHEN c.dependencies > 0 THEN 'after:' END
        FROM originals c
        -- As in `enqueue_each`, so that the two cannot deadlock.
        ORDER BY c.limits ->> 'unique' COLLATE "C", c.fresh
        ON CONFLICT (unique_key) WHERE unique_key IS NOT NULL DO NOTHING
        RETURNING j.id, j.queue, CASE WHEN j.state = 'ready' THEN j.position END
    ), tied AS (
        INSERT INTO djbus_dependency (job_id, rank, needs)
        SELECT o.fresh, d.rank, d.needs FROM originals o, LATERAL (
            SELECT * FROM djbus_dependency e WHERE e.job_id = o.id OFFSET 0
        ) d WHERE o.dependencies > 0 AND o.fresh IN (SELECT id FROM copies)
    )
    SELECT * FROM copies;
END
$$;
