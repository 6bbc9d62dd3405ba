-- Make a job the leader of its line, which the caller has locked. False if a better job still
-- leads.
-- The leader waits on the line's concurrency or rate key; `limits/names.py` explains lines.
-- `p_leader_left` says that the caller has just admitted or moved the last leader.
CREATE FUNCTION djbus_lead_line(
    p_line text, p_job bigint, p_priority integer, p_leader_left boolean
) RETURNS boolean LANGUAGE plpgsql {pinned} AS $$
DECLARE
    leader_id bigint := (SELECT l.leader FROM djbus_lock l WHERE l.name = p_line);
BEGIN
    IF leader_id = p_job THEN
        RETURN true;
    END IF;
    IF NOT p_leader_left AND EXISTS (
        SELECT FROM djbus_job j
        WHERE j.id = leader_id AND (-j.priority, j.id) < (-p_priority, p_job)
            -- `concat` keeps the planner from reading the whole index of waiters.
            AND concat(j.waits_on) IN (j.limits ->> 'concurrency', j.limits ->> 'rate')
            AND j.limits ->> 'line' = p_line
    ) THEN
        RETURN false;
    END IF;
    UPDATE djbus_lock l SET leader = p_job WHERE l.name = p_line;
    RETURN true;
END
$$;
