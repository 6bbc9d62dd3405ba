-- Enqueue finished jobs again, as new jobs in no batch. A job whose unique key is held is left out.
-- A copy has the dependencies of its original. With any it is blocked, and its `place` is null.
-- A job that never started is left out once a dependency's row is gone, since that dependency may
-- not have succeeded.
CREATE FUNCTION djbus_copy_jobs(p_ids bigint[])
RETURNS TABLE (job_id bigint, name text, place bigint) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    IF djbus_is_young('djbus_job_id_seq') THEN
        PERFORM djbus_restore_sequence('djbus_job');
    END IF;
    RETURN QUERY
    WITH originals AS MATERIALIZED (
        SELECT nextval('djbus_job_id_seq') AS new_id, f.* FROM (
            SELECT f.id, {f.carried}, f.started_at, f.queue, f.payload, f.labels, f.limits,
                f.on_failure
            FROM djbus_finishedjob f WHERE f.id = ANY (p_ids) ORDER BY f.id
        ) f
        WHERE f.dependencies IS NULL OR f.started_at IS NOT NULL OR NOT EXISTS (
            SELECT FROM djbus_dependency d WHERE d.job_id = f.id AND coalesce(
                (SELECT needed.id FROM djbus_finishedjob needed WHERE needed.id = d.needs),
                (SELECT needed.id FROM djbus_job needed WHERE needed.id = d.needs),
                (SELECT needed.id FROM djbus_deadjob needed WHERE needed.id = d.needs)
            ) IS NULL OFFSET 0
        )
    ), copies AS (
        INSERT INTO djbus_job AS j (
            id, state, position, enqueued_at, run_at, claim, attempts, max_attempts, redrives,
            crashes, priority, task, queue, payload, overrides, facts, labels, keep, limits,
            unique_key, order_key, on_failure, dependencies, waits_on
        )
        SELECT c.new_id, CASE WHEN c.dependencies > 0 THEN 'blocked' ELSE 'ready' END,
            CASE WHEN c.dependencies > 0 THEN 0
                ELSE djbus_queue_position(c.priority, 3, c.new_id, c.limits) END,
            moment, moment, 0, 0, c.max_attempts, 0, 0,
            c.priority, c.task, c.queue, djbus_job_payload(c.payload, c.event),
            -- A copy is not a run of a deploy or recurring entry, so it loses the fact `origin`.
            -- `store/facts.py` says why that is in `overrides` too.
            CASE WHEN c.overrides::jsonb ? 'origin' THEN (c.overrides::jsonb - 'origin')::text
                ELSE c.overrides END,
            nullif(c.facts - 'origin' - 'parent' - 'edits', '{}'), c.labels, c.keep,
            c.limits - 'chunk_most', c.limits ->> 'unique', c.limits ->> 'order',
            c.on_failure - 'fired',
            c.dependencies, CASE WHEN c.dependencies > 0 THEN 'after:' END
        FROM originals c
        -- Jobs are inserted by unique key, as in `enqueue_each`, so that the two cannot deadlock.
        ORDER BY c.limits ->> 'unique' COLLATE "C", c.new_id
        -- `enqueue_unique` says why no target is named.
        ON CONFLICT DO NOTHING
        RETURNING j.id, j.queue, CASE WHEN j.state = 'ready' THEN j.position END
    ), copied_dependencies AS (
        INSERT INTO djbus_dependency (job_id, rank, needs)
        SELECT o.new_id, d.rank, d.needs FROM originals o, LATERAL (
            SELECT e.rank, e.needs FROM djbus_dependency e 
            WHERE e.job_id = o.id AND e.rank < o.dependencies OFFSET 0
        ) d WHERE o.dependencies > 0 AND o.new_id IN (SELECT c.id FROM copies c)
    )
    SELECT * FROM copies;
END
$$;
