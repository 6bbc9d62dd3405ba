-- Whether the first waiter of any of these keys is an item. Its caller has pinned the plans.
CREATE FUNCTION djbus_have_item_first(p_names text[]) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM unnest(p_names) k (name), LATERAL (
            SELECT j.limits FROM djbus_job j WHERE j.waits_on = k.name ORDER BY j.position LIMIT 1
        ) head WHERE head.limits ? 'chunk'
    );
END
$$;
