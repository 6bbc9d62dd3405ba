-- How far apart the stamps of one fair key's waiters are: see `stamp_waiters`.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_turn_length(p_limits jsonb, p_declared jsonb) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN greatest(1, 10000 / coalesce(
        (SELECT f.weight FROM djbus_fairkey f WHERE f.name = p_limits ->> 'fair'),
        djbus_limit_size(p_limits, p_declared, 'weight'), 1
    ));
END
$$;
