-- Move dead jobs back to the end of their queue, or of `p_queue`, with a full set of attempts,
-- and with `p_payload` if that is given.
-- The claim number stays, so a worker that was written off before the job died is still fenced.
CREATE FUNCTION djbus_redrive_v1(p_ids bigint[], p_queue text, p_payload text)
RETURNS TABLE (job_id bigint, name text, place bigint) LANGUAGE plpgsql {pinned} AS $$
BEGIN
    RETURN QUERY
    WITH revived AS (DELETE FROM djbus_deadjob d WHERE d.id = ANY (p_ids) RETURNING d.*)
    INSERT INTO djbus_job AS j (
        id, state, position, enqueued_at, run_at, started_at, claim, attempts, max_attempts,
        redrives, crashes, priority, task, queue, payload, overrides, labels, keep, watcher
    )
    SELECT r.id, 'ready', djbus_position_v1(r.priority, 3, nextval('djbus_job_id_seq')),
        r.enqueued_at, clock_timestamp(), r.started_at, r.claim, 0, r.max_attempts,
        r.redrives + 1, 0, r.priority, r.task, coalesce(p_queue, r.queue),
        coalesce(p_payload, r.payload), r.overrides, r.labels, r.keep, r.watcher
    FROM revived r
    RETURNING j.id, j.queue, j.position;
END
$$;
