-- The tasks that are paused now, by an operator or by their breakers.
CREATE FUNCTION djbus_paused_tasks() RETURNS text[] LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN ARRAY(
        SELECT p.name FROM djbus_taskpause p
        WHERE p.paused_at IS NOT NULL AND coalesce(p.paused_until > clock_timestamp(), true)
        UNION ALL
        SELECT b.name FROM djbus_breaker b
        WHERE b.open_until IS NOT NULL AND b.kind = 'task' AND djbus_breaker_is_open(b.*)
    );
END
$$;
