-- These jobs will not go on from their steps: end their waits, and have their children cancelled.
-- True if that leaves work for `run_followups`. Its caller has pinned the plans.
CREATE FUNCTION djbus_abandon_steps(p_jobs bigint[], p_from integer = 0) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM djbus_eventwait w WHERE w.job_id = ANY (p_jobs);
    INSERT INTO djbus_wakeup (job_id, children)
    SELECT s.job_id, s.detail -> 'children' FROM djbus_step s
    WHERE s.job_id = ANY (p_jobs) AND s.number >= p_from AND s.kind = 'call' AND s.state <> 'done';
    RETURN FOUND;
END
$$;
