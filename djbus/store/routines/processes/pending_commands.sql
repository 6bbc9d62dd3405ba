-- What operators have asked of these processes. A process that was asked nothing has no row.
CREATE FUNCTION djbus_pending_commands(p_processes text[])
RETURNS TABLE (name text, command text, wants_stacks boolean, cancelled bigint[])
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM (
        SELECT p.id COLLATE "default", p.wish, p.stacks_wanted IS TRUE AS wanted, ARRAY(
            SELECT j.id FROM djbus_job j WHERE j.process = p.id AND j.cancelled_by IS NOT NULL
        ) AS jobs
        FROM djbus_process p WHERE p.id = ANY (p_processes)
    ) asked WHERE asked.wish IS NOT NULL OR asked.wanted OR asked.jobs <> '{}';
END
$$;
