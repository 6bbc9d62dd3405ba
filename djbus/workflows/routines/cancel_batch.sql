-- Ask `run_followups` to cancel a batch's members. This only inserts a row, so the caller's
-- transaction locks nothing that workers need.
CREATE FUNCTION djbus_cancel_batch(p_id bigint, p_by text) RETURNS void
LANGUAGE plpgsql {pinned} AS $$
BEGIN
    INSERT INTO djbus_batchchange (batch, total, succeeded, dead, dropped, cancelled_by)
    VALUES (p_id, 0, 0, 0, 0, p_by);
END
$$;
