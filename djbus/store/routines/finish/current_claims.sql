-- The claims that stand on these jobs. It tells a write that was skipped for a lock, which is
-- tried again, from one that was fenced, which is dropped.
CREATE FUNCTION djbus_current_claims(p_ids bigint[]) RETURNS TABLE (job_id bigint, number integer)
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT j.id, j.claim FROM djbus_job j WHERE j.id = ANY (p_ids) AND j.process IS NOT NULL;
END
$$;
