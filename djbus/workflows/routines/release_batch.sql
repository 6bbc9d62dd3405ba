-- Remove the member that `hold_batch` made, or if `p_has_failed`, end it as cancelled.
CREATE FUNCTION djbus_release_batch(p_hold bigint, p_has_failed boolean) RETURNS void
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    held bigint;
BEGIN
    IF p_has_failed THEN
        PERFORM djbus_finish_jobs('cancelled', ARRAY[p_hold], NULL, NULL, NULL, NULL);
    ELSE
        DELETE FROM djbus_job j WHERE j.id = p_hold RETURNING j.batch INTO held;
        PERFORM djbus_count_members(held, -1);
    END IF;
END
$$;
