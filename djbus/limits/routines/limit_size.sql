-- A job's "size", "count" or "per". Where the job took it from its task's declaration, it follows
-- that declaration through later deploys. It has no SET clause, so that it is inlined.
CREATE FUNCTION djbus_limit_size(limits jsonb, declared jsonb, field text)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(
        CASE WHEN limits -> 'follows' ? field THEN declared -> field END, limits -> field
    )::float8
$$;
