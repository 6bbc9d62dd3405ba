-- Let a batch finish, once the `with` block that made it has ended. The empty change makes
-- `run_followups` look at it, even if it has no members.
CREATE FUNCTION djbus_seal_batch(p_id bigint) RETURNS void LANGUAGE plpgsql {pinned} AS $$
BEGIN
    UPDATE djbus_batch SET is_sealed = true WHERE id = p_id;
    PERFORM djbus_count_members(p_id, 0);
END
$$;
