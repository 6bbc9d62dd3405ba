-- The live jobs that are joined to this one by any path of dependencies, in either direction.
CREATE FUNCTION djbus_connected_jobs(p_id bigint) RETURNS SETOF bigint
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE reached (id) AS (
        SELECT p_id
        UNION
        SELECT near.id FROM reached r, LATERAL (
            SELECT d.needs FROM djbus_dependency d WHERE d.job_id = r.id
            UNION ALL SELECT d.job_id FROM djbus_dependency d WHERE d.needs = r.id OFFSET 0
        ) near (id)
    )
    SELECT r.id FROM reached r WHERE EXISTS (SELECT FROM djbus_job j WHERE j.id = r.id OFFSET 0);
END
$$;
