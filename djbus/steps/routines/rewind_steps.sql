-- Before a dead job is redriven, forget its steps from the number `p_from` on, so that they run
-- again. False if the job is not dead.
CREATE FUNCTION djbus_rewind_steps(p_job bigint, p_from integer) RETURNS boolean
LANGUAGE plpgsql {pinned} AS $$
BEGIN
    PERFORM FROM djbus_deadjob d WHERE d.id = p_job FOR UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM djbus_abandon_steps(ARRAY[p_job], p_from);
    PERFORM djbus_delete_steps(ARRAY[p_job], p_from);
    RETURN true;
END
$$;
