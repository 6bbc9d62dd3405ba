-- Keep a manifest live for another lease. False if it has lapsed, and must be declared again.
CREATE FUNCTION djbus_renew_manifest(p_name text, p_lease float8) RETURNS boolean
LANGUAGE plpgsql {pinned} AS $$
BEGIN
    UPDATE djbus_manifest m
    SET live_until = greatest(m.live_until, clock_timestamp() + make_interval(secs => p_lease))
    WHERE m.name = p_name AND m.live_until > clock_timestamp();
    RETURN FOUND;
END
$$;
