-- Store the progress of a worker's jobs, by id. It is kept off the jobs' rows, which an atomic task
-- must be able to lock from a transaction of any isolation level.
CREATE FUNCTION djbus_store_progress(p_process text, p_progress jsonb) RETURNS void
LANGUAGE plpgsql {pinned} AS $$
BEGIN
    UPDATE djbus_process p SET progress = p_progress WHERE p.id = p_process;
END
$$;
