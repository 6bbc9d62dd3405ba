-- Whether a breaker lets no job start: its pause lasts, or its trial job is running.
CREATE FUNCTION djbus_breaker_is_open(b {schema}.djbus_breaker) RETURNS boolean
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN b.open_until > clock_timestamp()
        OR EXISTS (SELECT FROM djbus_job j WHERE j.id = b.trial AND j.process IS NOT NULL);
END
$$;
