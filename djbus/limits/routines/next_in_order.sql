-- A shortcut past `admit` for an ordered key, whose jobs run one for each claim: lock the key, and
-- give the address of the job that has the turn, if nothing else could hold that job up.
-- Otherwise it gives none, and the claim calls `admit`. Its caller has pinned the plans.
CREATE FUNCTION djbus_next_in_order(p_name text, p_served text[], p_paused text[]) RETURNS tid[]
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM djbus_lock l WHERE l.name = p_name FOR UPDATE;
    IF NOT FOUND THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        SELECT j.ctid FROM djbus_job j
        WHERE j.id = (SELECT t.holder FROM djbus_order_turn(p_name) t)
            -- `concat` keeps the planner from reading a whole partial index.
            AND concat(j.state, j.waits_on) = 'blocked' || p_name
            AND j.limits - '{order,skip,unique}'::text[] = '{}' AND j.crashes = 0
            AND j.expires_at IS NULL AND j.queue = ANY (p_served) AND j.queue <> ALL (p_paused)
        FOR UPDATE SKIP LOCKED
    );
END
$$;
