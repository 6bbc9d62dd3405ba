-- End dead or waiting jobs as discarded. A dead job passes through the live table, unseen by
-- other transactions, so that it too leaves by the one way out. `p_ids` is sorted.
CREATE FUNCTION djbus_discard_v1(p_ids bigint[])
RETURNS TABLE (job_id bigint, was_dead boolean) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    dead bigint[];
BEGIN
    WITH revived AS (
        DELETE FROM djbus_deadjob d WHERE d.id = ANY (p_ids) RETURNING d.*
    ), inserted AS (
        INSERT INTO djbus_job (
            id, state, enqueued_at, run_at, started_at, claim, attempts, max_attempts, redrives,
            crashes, priority, task, queue, payload, overrides, labels, keep
        )
        SELECT r.id, 'scheduled', r.enqueued_at, r.run_at, r.started_at, r.claim, r.attempts,
            r.max_attempts, r.redrives, 0, r.priority, r.task, r.queue, r.payload, r.overrides,
            r.labels, r.keep
        FROM revived r
    )
    SELECT array_agg(r.id) INTO dead FROM revived r;

    -- `end` skips locked rows, but an operator would rather wait for the answer.
    PERFORM FROM djbus_job j WHERE j.id = ANY (p_ids) AND j.process IS NULL
    ORDER BY j.id FOR UPDATE;
    RETURN QUERY
    SELECT e.id, coalesce(e.id = ANY (dead), false)
    FROM unnest(djbus_end_v1('discarded', p_ids, NULL, NULL, NULL, NULL)) e (id);
END
$$;
