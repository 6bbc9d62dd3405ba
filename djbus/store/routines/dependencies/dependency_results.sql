-- The results of the dependencies of `p_job`, from the rank `p_from` on: up to `p_limit`, and about
-- `p_bytes` of them. `is_kept` is false for a dependency that has no row as a succeeded job.
CREATE FUNCTION djbus_dependency_results(
    p_job bigint, p_from integer, p_limit integer, p_bytes bigint
) RETURNS TABLE (needs bigint, is_kept boolean, result text) LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    FOR needs, is_kept, result IN
        SELECT d.needs, f.outcome IS NOT DISTINCT FROM 'succeeded', f.result
        FROM djbus_dependency d LEFT JOIN LATERAL (
            SELECT f.outcome, f.result FROM djbus_finishedjob f WHERE f.id = d.needs OFFSET 0
        ) f ON true
        WHERE d.job_id = p_job AND d.rank >= p_from ORDER BY d.rank LIMIT p_limit
    LOOP
        RETURN NEXT;
        p_bytes := p_bytes - coalesce(octet_length(result), 0);
        EXIT WHEN p_bytes <= 0;
    END LOOP;
END
$$;
