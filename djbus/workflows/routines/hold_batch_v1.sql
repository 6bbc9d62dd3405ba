-- Keep a batch from being pruned until the caller commits. `follow` can still update it.
CREATE FUNCTION djbus_hold_batch_v1(p_id bigint) RETURNS void LANGUAGE plpgsql {pinned} AS $$
BEGIN
    PERFORM FROM djbus_batch WHERE id = p_id FOR KEY SHARE;
END
$$;
