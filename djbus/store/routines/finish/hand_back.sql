-- A shortcut for `record_failures`: make the unstarted jobs `p_unstarted` ready again, in one
-- statement. It is fenced and skips locked rows in the same way, and gives the same rows.
-- A suspect and a job that was asked to stop are left to the caller, which has pinned the plans.
CREATE FUNCTION djbus_hand_back(p_unstarted bigint[], p_ids bigint[], p_claims integer[])
RETURNS TABLE (job_id bigint, name text, place bigint, freed text[]) LANGUAGE plpgsql AS $$
DECLARE
    addresses tid[] := ARRAY(
        SELECT j.ctid FROM djbus_job j
        WHERE j.id = ANY (p_unstarted) AND j.crashes = 0 AND j.cancelled_by IS NULL
            AND p_claims[width_bucket(j.id, p_ids)]
                = CASE WHEN j.process IS NOT NULL THEN j.claim END
        FOR UPDATE SKIP LOCKED
    );
BEGIN
    RETURN QUERY
    UPDATE djbus_job j SET
        state = 'ready', process = NULL, claimed_at = NULL, slot_key = NULL, slot = NULL,
        cause = NULL, position = djbus_queue_position(
            j.priority, CASE WHEN j.limits ? 'fair' THEN 3 ELSE 1 END,
            j.position & ((1::bigint << 51) - 1), j.limits
        )
    WHERE j.ctid = ANY (addresses)
    RETURNING j.id, j.queue COLLATE "default", j.position, djbus_wait_keys(j.limits);
END
$$;
