-- The block that made the batch has ended, so it may finish. The change makes `run_followups` look.
CREATE FUNCTION djbus_seal_batch(p_id bigint) RETURNS void LANGUAGE plpgsql {pinned} AS $$
BEGIN
    UPDATE djbus_batch SET is_sealed = true WHERE id = p_id;
    PERFORM djbus_count_members(p_id, 0);
END
$$;
