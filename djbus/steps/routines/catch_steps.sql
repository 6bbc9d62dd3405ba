-- The task has gone on from these failed steps, so a replay must meet the same errors.
-- False if the claim is fenced.
CREATE FUNCTION djbus_catch_steps(p_job bigint, p_claim integer, p_numbers integer[])
RETURNS boolean LANGUAGE plpgsql {pinned} AS $$
BEGIN
    IF djbus_lock_for_step(p_job, p_claim) IS NULL THEN
        RETURN false;
    END IF;
    UPDATE djbus_step s SET state = 'caught'
    WHERE s.job_id = p_job AND s.number = ANY (p_numbers) AND s.state = 'failed';
    RETURN true;
END
$$;
