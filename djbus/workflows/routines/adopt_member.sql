-- Make a job that the caller has locked a member of `p_batch`. It can be in only one batch, so this
-- does nothing unless its present one, `p_from`, is null or lies around `p_batch`.
CREATE FUNCTION djbus_adopt_member(p_batch bigint, p_job bigint, p_from bigint) RETURNS void
LANGUAGE plpgsql {pinned} AS $$
BEGIN
    IF p_from IS NULL OR (p_from <> p_batch AND EXISTS (
        SELECT FROM djbus_batch b WHERE b.id = p_batch AND b.lineage @> to_jsonb(p_from)
    )) THEN
        UPDATE djbus_job j SET batch = p_batch WHERE j.id = p_job;
        PERFORM djbus_count_members(p_batch, 1);
        PERFORM djbus_count_members(p_from, -1);
    END IF;
END
$$;
