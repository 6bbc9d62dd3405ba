-- The queues that are paused now. Pausing rewrites no job: claims and surveys consult this.
CREATE FUNCTION djbus_paused_v1() RETURNS text[] LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN ARRAY(
        SELECT q.name FROM djbus_queue q
        WHERE q.paused_at IS NOT NULL AND coalesce(q.paused_until > clock_timestamp(), true)
    );
END
$$;
