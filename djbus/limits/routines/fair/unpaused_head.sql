-- For `survey`: the position of a job in this fair lane whose key is not paused, or null.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_unpaused_head(p_queue text, p_head bigint, p_paused text[]) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    name text := '';
    place bigint;
BEGIN
    LOOP
        SELECT n.key, n.place INTO name, place FROM djbus_next_fair_key(p_queue, p_head >> 51, name) n;
        EXIT WHEN NOT FOUND OR name <> ALL (p_paused);
    END LOOP;
    RETURN place;
END
$$;
