-- The claim numbers of those of these jobs that are running. A worker uses them to tell a write
-- that was skipped for a row lock, which it tries again, from one that was fenced, which it drops.
CREATE FUNCTION djbus_current_claims(p_ids bigint[]) RETURNS TABLE (job_id bigint, number integer)
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT j.id, j.claim FROM djbus_job j WHERE j.id = ANY (p_ids) AND j.process IS NOT NULL;
END
$$;
