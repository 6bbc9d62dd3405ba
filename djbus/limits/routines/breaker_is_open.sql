-- Whether a breaker lets no job start, because its pause lasts or its trial job is running.
CREATE FUNCTION djbus_breaker_is_open(breaker {schema}.djbus_breaker) RETURNS boolean
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN breaker.open_until > clock_timestamp()
        OR EXISTS (SELECT FROM djbus_job j WHERE j.id = breaker.trial AND j.process IS NOT NULL);
END
$$;
