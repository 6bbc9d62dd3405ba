-- Whether `admit` must decide about a job with these limits before it starts.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_has_limits(limits jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT limits ?| '{concurrency,order,rate,until_started}' OR limits @> '{"once": true}'
$$;
