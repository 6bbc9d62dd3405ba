-- Lock the items of a chunk, as `lock_for_atomic` does one job. False if any of them is fenced.
-- `p_ids` is sorted, and so are the locks, like those of an operator's action.
CREATE FUNCTION djbus_lock_chunk_for_atomic(p_ids bigint[], p_claims integer[], p_lease float8)
RETURNS boolean LANGUAGE plpgsql {pinned} AS $$
BEGIN
    PERFORM djbus_lock_for_atomic(p_ids[1], p_lease);
    RETURN cardinality(p_ids) = (
        SELECT count(*) FROM (
            SELECT j.id FROM djbus_job j
            WHERE j.id = ANY (p_ids) AND j.process IS NOT NULL
                AND j.claim = p_claims[width_bucket(j.id, p_ids)]
            ORDER BY j.id FOR UPDATE
        ) held
    );
END
$$;
