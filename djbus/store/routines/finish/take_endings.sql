-- Delete a batch of a watcher's endings, and give the latest of each job: one that was redriven
-- ends again. One caller at a time gets any, so an earlier ending never overtakes a later one.
CREATE FUNCTION djbus_take_endings(p_watcher text) RETURNS SETOF djbus_ending
LANGUAGE plpgsql {pinned} AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('djbus endings'), hashtext(p_watcher)) THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH taken AS (
        DELETE FROM djbus_ending e WHERE e.id = ANY (ARRAY(
            SELECT id FROM djbus_ending WHERE watcher = p_watcher ORDER BY id LIMIT 5000
        )) RETURNING e.*
    )
    SELECT DISTINCT ON (t.job_id) t.* FROM taken t ORDER BY t.job_id, t.id DESC;
END
$$;
