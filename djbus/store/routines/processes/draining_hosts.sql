-- Those of these processes whose supervisor was draining at its last heartbeat. A worker's own
-- `draining` does not tell, since one that is being recycled has it too.
CREATE FUNCTION djbus_draining_hosts(p_processes text[]) RETURNS SETOF text
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT p.id COLLATE "default" FROM djbus_process p JOIN djbus_process s ON s.id = p.supervisor
    WHERE p.id = ANY (p_processes) AND s.draining;
END
$$;
