-- Record that `p_job` continues the run whose job is `p_first`. Call it in the transaction that
-- enqueues `p_job`. It only inserts, so that transaction holds up no scheduler.
-- A unique task's call may have been given a job that is part of the run already.
CREATE FUNCTION djbus_deploy_continue(p_key text, p_first bigint, p_revision text, p_job bigint)
RETURNS void LANGUAGE plpgsql {pinned} AS $$
DECLARE
    this_occasion text := 'continuation of ' || p_first;
BEGIN
    INSERT INTO djbus_deploytaskrun (key, at, by, job_id, occasion, revision)
    SELECT p_key, clock_timestamp(), '', j.id, this_occasion, p_revision FROM djbus_job j
    WHERE j.id = p_job AND j.id <> p_first AND j.watcher = 'deploy' AND NOT EXISTS (
        SELECT FROM djbus_deploytaskrun r WHERE r.job_id = p_job AND r.occasion = this_occasion
    );
END
$$;
