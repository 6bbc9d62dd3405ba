-- When a job with these extras expires, if it does.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_expiry_time(extras jsonb, enqueued timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        (extras ->> 'expires_at')::timestamptz,
        enqueued + make_interval(secs => (extras -> 'expires_in')::float8)
    )
$$;
