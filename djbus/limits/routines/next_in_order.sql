-- A shortcut past `admit` for an ordered key, whose jobs run one for each claim: lock the key, and
-- give the address of the job that has the turn, if nothing else could hold that job up.
-- Otherwise it gives none, and the claim calls `admit`. Its caller has pinned the plans.
CREATE FUNCTION djbus_next_in_order(p_name text, p_served text[], p_paused text[]) RETURNS tid[]
LANGUAGE plpgsql AS $$
DECLARE
    turn_holder bigint;
BEGIN
    PERFORM FROM djbus_lock l WHERE l.name = p_name FOR UPDATE;
    IF NOT FOUND THEN
        RETURN '{}';
    END IF;
    turn_holder := djbus_order_holder(p_name);
    RETURN ARRAY(
        SELECT j.ctid FROM djbus_job j
        -- `concat` keeps the planner from reading a whole partial index.
        WHERE j.id = turn_holder AND concat(j.state, j.waits_on) = 'blocked' || p_name
            AND j.limits - '{order,skip,unique}'::text[] = '{}' AND j.crashes = 0
            AND j.expires_at IS NULL AND j.queue = ANY (p_served) AND j.queue <> ALL (p_paused)
        FOR UPDATE SKIP LOCKED
    );
END
$$;
