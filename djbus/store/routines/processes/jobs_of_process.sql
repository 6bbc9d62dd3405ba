-- The jobs that name a process, claimed within the last `p_within` seconds if that is given.
-- It first waits for a claim of that process whose reply nobody is waiting for any more.
CREATE FUNCTION djbus_jobs_of_process(p_process text, p_within float8)
RETURNS TABLE (
    job_id bigint, number integer, path text, attempt integer, crashed smallint, most integer,
    runs_once boolean, changes text, queue_name text, tags text, facts text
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
