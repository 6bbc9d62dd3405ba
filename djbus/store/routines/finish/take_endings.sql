-- Delete a batch of a watcher's endings, and give the latest of each job, since a job that is
-- redriven ends again. One caller at a time gets any, so an earlier ending never overtakes a later
-- one.
CREATE FUNCTION djbus_take_endings(p_watcher text)
RETURNS TABLE (job_id bigint, outcome text, started_at timestamptz, finished_at timestamptz)
LANGUAGE plpgsql {pinned} AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('djbus endings'), hashtext(p_watcher)) THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH taken AS (
        DELETE FROM djbus_ending e WHERE e.id = ANY (ARRAY(
            SELECT o.id FROM djbus_ending o WHERE o.watcher = p_watcher ORDER BY o.id LIMIT 5000
        )) RETURNING e.id, e.job_id, e.outcome, e.started_at, e.finished_at
    )
    SELECT DISTINCT ON (t.job_id) t.job_id, t.outcome, t.started_at, t.finished_at
    FROM taken t ORDER BY t.job_id, t.id DESC;
END
$$;
