-- A job's "size", "count" or "per". If the job took that number from its task's declaration, the
-- declaration in force decides, so a deploy changes the limit of jobs that are already waiting.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_limit_size(limits jsonb, declared jsonb, field text)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(
        CASE WHEN limits -> 'follows' ? field THEN declared -> field END, limits -> field
    )::float8
$$;
