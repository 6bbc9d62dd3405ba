-- The fair keys that are paused now.
CREATE FUNCTION djbus_paused_keys() RETURNS text[] LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN ARRAY(
        SELECT k.name FROM djbus_fairkey k
        WHERE k.paused_at IS NOT NULL AND coalesce(k.paused_until > clock_timestamp(), true)
    );
END
$$;
