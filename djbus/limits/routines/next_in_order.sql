-- The step of a chain, which is bound by the cost of one claim: lock an ordered key, and give the
-- job that has the turn if it waits for nothing else. Whatever is less plain is left to `admit`.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_next_in_order(p_name text, p_served text[], p_paused text[]) RETURNS tid[]
LANGUAGE plpgsql AS $$
DECLARE
    turn bigint;
BEGIN
    PERFORM FROM djbus_lock l WHERE l.name = p_name FOR UPDATE;
    IF NOT FOUND THEN
        RETURN '{}';
    END IF;
    turn := djbus_order_holder(p_name);
    RETURN ARRAY(
        SELECT j.ctid FROM djbus_job j
        -- `concat` hides these from the planner, which might else read a whole partial index.
        WHERE j.id = turn AND concat(j.state, j.waits_on) = 'blocked' || p_name
            AND j.limits - '{order,skip,unique}'::text[] = '{}' AND j.crashes = 0
            AND j.expires_at IS NULL AND j.queue = ANY (p_served) AND j.queue <> ALL (p_paused)
        FOR UPDATE SKIP LOCKED
    );
END
$$;
