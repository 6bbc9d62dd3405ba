-- Keep a batch from being pruned until the caller commits. `run_followups` can still update it.
CREATE FUNCTION djbus_lock_batch(p_id bigint) RETURNS void LANGUAGE plpgsql {pinned} AS $$
BEGIN
    PERFORM FROM djbus_batch WHERE id = p_id FOR KEY SHARE;
END
$$;
