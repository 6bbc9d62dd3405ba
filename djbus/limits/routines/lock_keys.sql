-- Lock the keys of the jobs at `p_fresh` and those in `p_freed`, and give them, sorted.
-- A transaction does this once, in that order, and waits for no other lock after it, so none
-- deadlocks. It is a statement of its own, so what follows sees all that the last holder did.
CREATE FUNCTION djbus_lock_keys(p_fresh tid[], p_freed text[]) RETURNS text[]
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
            FROM djbus_job j WHERE j.ctid = ANY (p_fresh)
            UNION ALL SELECT unnest(p_freed)
            UNION ALL SELECT string_to_table(substr(f, 6), E'\t') FROM unnest(p_freed) f
            WHERE starts_with(f, 'line:')
        ) k (name) ORDER BY 1
    );
    INSERT INTO djbus_lock AS l (name, unfinished) SELECT unnest(names), false
    ON CONFLICT (name) DO UPDATE SET unfinished = l.unfinished WHERE false;
    RETURN names;
END
$$;
