-- Record a change to the counts of a batch, and of the batches around it. It only inserts rows, so
-- it makes no other transaction wait. `update_batches` applies them.
CREATE FUNCTION djbus_count_members(
    p_batch bigint, p_total bigint, p_succeeded bigint = 0, p_dead bigint = 0, p_dropped bigint = 0
) RETURNS void LANGUAGE plpgsql {pinned} AS $$
BEGIN
    INSERT INTO djbus_batchchange (batch, total, succeeded, dead, dropped)
    SELECT jsonb_array_elements(b.lineage)::bigint, p_total, p_succeeded, p_dead, p_dropped
    FROM djbus_batch b WHERE b.id = p_batch;
END
$$;
