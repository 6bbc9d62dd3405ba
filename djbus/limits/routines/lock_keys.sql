-- Lock the keys of the jobs at `p_scanned` and the keys in `p_freed`, and give their names, sorted.
-- A transaction takes them all at once, in that order, and then waits for no other key, so none
-- deadlocks.
-- Locking is a statement of its own, so that later statements see all that the last holder wrote.
CREATE FUNCTION djbus_lock_keys(p_scanned tid[], p_freed text[]) RETURNS text[]
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    paused text[] := djbus_paused_tasks();
    names text[];
BEGIN
    names := ARRAY(
        SELECT DISTINCT k.name COLLATE "C" FROM (
            SELECT unnest(CASE WHEN j.task = ANY (paused)
                THEN djbus_wait_keys(j.limits) || ('task:' || j.task COLLATE "default")
                ELSE djbus_wait_keys(j.limits) END)
            FROM djbus_job j WHERE j.ctid = ANY (p_scanned)
            UNION ALL SELECT unnest(p_freed)
            -- The name of a line holds the names of its concurrency key and its rate key.
            UNION ALL SELECT string_to_table(substr(freed, 6), E'\t') FROM unnest(p_freed) freed
            WHERE djbus_key_kind(freed) = 'line'
        ) k (name) ORDER BY 1
    );
    INSERT INTO djbus_lock AS l (name, unfinished) SELECT unnest(names), false
    ON CONFLICT (name) DO UPDATE SET unfinished = l.unfinished WHERE false;
    RETURN names;
END
$$;
