-- Delete the steps of these jobs from the number `p_from` on, with all that belongs to them.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_delete_steps(p_jobs bigint[], p_from integer = 0) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM djbus_eventwait w WHERE w.job_id = ANY (p_jobs);
    WITH gone AS (
        DELETE FROM djbus_step s WHERE s.job_id = ANY (p_jobs) AND s.number >= p_from
        RETURNING s.job_id, s.kind, s.state, s.detail
    )
    DELETE FROM djbus_dependency d WHERE d.ctid = ANY (ARRAY(
        SELECT child.ctid FROM gone g, LATERAL (
            SELECT c.ctid FROM djbus_dependency c
            WHERE c.job_id = g.job_id AND c.rank >= (g.detail -> 'first_rank')::integer
            ORDER BY c.rank LIMIT jsonb_array_length(g.detail -> 'children')
        ) child
        WHERE g.kind = 'call' AND g.state <> 'done'
    ));
END
$$;
