-- The tasks that are paused now.
CREATE FUNCTION djbus_paused_tasks_v1() RETURNS text[] LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN ARRAY(
        SELECT p.name FROM djbus_taskpause p
        WHERE p.paused_at IS NOT NULL AND coalesce(p.paused_until > clock_timestamp(), true)
    );
END
$$;
