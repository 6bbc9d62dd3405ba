-- The keys that a job with these limits can wait on.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_wait_keys(limits jsonb) RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT array_remove(
        ARRAY[limits ->> 'concurrency', limits ->> 'order', limits ->> 'rate', limits ->> 'line'],
        NULL
    )
$$;
