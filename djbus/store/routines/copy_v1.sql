-- Enqueue ended jobs again, as new jobs that are ready at once.
CREATE FUNCTION djbus_copy_v1(p_ids bigint[])
RETURNS TABLE (job_id bigint, name text, place bigint) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    RETURN QUERY
    INSERT INTO djbus_job AS j (
        id, state, position, enqueued_at, run_at, claim, attempts, max_attempts, redrives,
        crashes, priority, task, queue, payload, overrides, labels, keep
    )
    SELECT c.fresh, 'ready', djbus_position_v1(c.priority, 3, c.fresh), moment, moment, 0, 0,
        c.max_attempts, 0, 0, c.priority, c.task, c.queue, c.payload, c.overrides, c.labels, c.keep
    FROM (
        SELECT nextval('djbus_job_id_seq') AS fresh, f.*
        FROM (SELECT * FROM djbus_finishedjob WHERE id = ANY (p_ids) ORDER BY id) f
    ) c
    RETURNING j.id, j.queue, j.position;
END
$$;
