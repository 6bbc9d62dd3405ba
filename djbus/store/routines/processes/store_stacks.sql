-- Store the stacks of a worker's jobs, by id, for the operator who asked for them.
CREATE FUNCTION djbus_store_stacks(p_process text, p_stacks jsonb) RETURNS void
LANGUAGE plpgsql {pinned} AS $$
BEGIN
    UPDATE djbus_process p
    SET stacks = p_stacks, stacks_at = clock_timestamp(), stacks_wanted = NULL
    WHERE p.id = p_process;
END
$$;
