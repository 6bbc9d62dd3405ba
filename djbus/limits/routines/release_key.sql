-- Take a key from the job that holds it, which goes on without it. False if it does not hold it.
CREATE FUNCTION djbus_release_key(p_name text, p_job bigint) RETURNS boolean
LANGUAGE plpgsql {pinned} AS $$
BEGIN
    IF djbus_key_kind(p_name) = 'order' AND djbus_order_holder(p_name) IS DISTINCT FROM p_job THEN
        RETURN false;
    END IF;
    UPDATE djbus_job j SET
        unique_key = nullif(j.unique_key, p_name), order_key = nullif(j.order_key, p_name),
        slot_key = nullif(j.slot_key, p_name),
        slot = CASE WHEN j.slot_key <> p_name THEN j.slot END
    WHERE j.id = p_job AND p_name IN (j.unique_key, j.order_key, j.slot_key);
    IF NOT FOUND THEN
        UPDATE djbus_deadjob d SET order_key = NULL WHERE d.id = p_job AND d.order_key = p_name;
    END IF;
    RETURN FOUND;
END
$$;
