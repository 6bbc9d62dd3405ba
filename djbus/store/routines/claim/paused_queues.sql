-- The queues that are paused now, by an operator or by their breakers.
-- Pausing rewrites no job: claims and surveys consult this.
CREATE FUNCTION djbus_paused_queues() RETURNS text[] LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN ARRAY(
        SELECT q.name FROM djbus_queue q
        WHERE q.paused_at IS NOT NULL AND coalesce(q.paused_until > clock_timestamp(), true)
        UNION ALL
        SELECT b.name FROM djbus_breaker b
        WHERE b.open_until IS NOT NULL AND b.kind = 'queue' AND djbus_breaker_is_open(b.*)
    );
END
$$;
