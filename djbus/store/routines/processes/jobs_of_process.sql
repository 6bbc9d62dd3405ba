-- The running jobs of a process; with `p_within`, only those claimed within that many seconds.
-- It first waits for any claim of that process that is still in progress. If that claim's reply was
-- lost, its jobs would otherwise be missed.
CREATE FUNCTION djbus_jobs_of_process(p_process text, p_within float8)
RETURNS TABLE (
    job_id bigint, claim integer, task text, attempt integer, crashes smallint,
    max_attempts integer, runs_once boolean, overrides text, queue text, labels text, facts text
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    since timestamptz := coalesce(clock_timestamp() - make_interval(secs => p_within), '-infinity');
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('djbus'), hashtext(p_process));
    RETURN QUERY
    SELECT j.id, j.claim, j.task, j.attempts + 1, j.crashes, j.max_attempts,
        j.limits ? 'once' IS TRUE, j.overrides, j.queue, j.labels::text, j.facts::text
    FROM djbus_job j
    WHERE j.state = 'running' AND j.process = p_process AND j.claimed_at >= since
    ORDER BY j.claimed_at;
END
$$;
