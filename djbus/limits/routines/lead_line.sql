-- Let a job stand for its line, which the caller has locked, unless a better one still does.
-- `p_vacant` says that the caller has just moved that one on.
CREATE FUNCTION djbus_lead_line(p_line text, p_job bigint, p_priority integer, p_vacant boolean)
RETURNS boolean LANGUAGE plpgsql {pinned} AS $$
DECLARE
    present bigint := (SELECT l.leader FROM djbus_lock l WHERE l.name = p_line);
BEGIN
    IF present = p_job THEN
        RETURN true;
    END IF;
    IF NOT p_vacant AND EXISTS (
        SELECT FROM djbus_job j
        WHERE j.id = present AND (-j.priority, j.id) < (-p_priority, p_job)
            -- `concat` hides it from the planner, which might else read the index of all waiters.
            AND concat(j.waits_on) IN (j.limits ->> 'concurrency', j.limits ->> 'rate')
            AND j.limits ->> 'line' = p_line
    ) THEN
        RETURN false;
    END IF;
    UPDATE djbus_lock l SET leader = p_job WHERE l.name = p_line;
    RETURN true;
END
$$;
