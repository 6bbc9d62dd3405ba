-- For `distribute_admitted`: the position of a fair job that is woken, with a place kept on the key
-- `p_kept_on` or with an ordered key's turn.
--
-- Woken jobs wait for a thread in order of position. So that fair keys take turns by weight, the
-- serial is one turn after the queue's first woken fair job, or after the last that the job's own
-- fair key has on `p_kept_on`. These serials are above every id and below every waiter's stamp.
-- It is volatile so that it sees the jobs that the calling statement has already woken.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_woken_position(
    p_queue text, p_priority integer, p_kept_on text, p_limits jsonb, p_declared jsonb
) RETURNS bigint LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    low bigint := djbus_queue_position(p_priority, 1, 1::bigint << 49);
    high bigint := djbus_queue_position(p_priority, 1, (1::bigint << 50) - 1);
    head bigint := (
        SELECT j.position FROM djbus_job j
        WHERE j.state = 'ready' AND j.queue = p_queue AND j.position BETWEEN low AND high
            AND (j.expires_at IS NULL OR j.expires_at > statement_timestamp())
        ORDER BY j.position LIMIT 1
    );
BEGIN
    IF p_kept_on IS NULL AND head IS NULL THEN
        -- An ordered job keeps its age if it can, or woken jobs with no fair key would all pass it.
        RETURN djbus_queue_position(p_priority, 1, nextval('djbus_job_id_seq'));
    END IF;
    RETURN least(high, djbus_turn_length(p_limits, p_declared)::bigint + greatest(low, head, (
        SELECT j.position FROM djbus_job j
        WHERE j.waits_on = p_kept_on AND j.position BETWEEN low AND high
            -- `concat` keeps the planner from reading all the waiters of the fair key.
            AND concat(j.limits ->> 'fair') = p_limits ->> 'fair' AND concat(j.queue) = p_queue
        ORDER BY j.position DESC LIMIT 1
    )));
END
$$;
