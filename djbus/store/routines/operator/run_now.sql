-- Make waiting jobs ready, ahead of the jobs of their priority that have not been tried.
-- That ends a sleep. A job that waits for an event is left alone, since it would time out.
CREATE FUNCTION djbus_run_now(p_ids bigint[])
RETURNS TABLE (job_id bigint, name text, place bigint) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    ids bigint[] := ARRAY(
        SELECT j.id FROM djbus_job j
        WHERE j.id = ANY (p_ids) AND j.process IS NULL AND j.state <> 'blocked'
            AND concat(j.state, j.cause) <> 'scheduledwaiting_for_event'
        ORDER BY j.id FOR UPDATE
    );
BEGIN
    RETURN QUERY
    UPDATE djbus_job j SET
        state = 'ready',
        run_at = least(j.run_at, clock_timestamp()),
        position = CASE WHEN j.crashes > 0
            THEN djbus_queue_position(j.priority, 0, nextval('djbus_job_id_seq'))
            ELSE djbus_queue_position(j.priority, 1, j.id) END
    WHERE j.id = ANY (ids)
    RETURNING j.id, j.queue, j.position;
END
$$;
