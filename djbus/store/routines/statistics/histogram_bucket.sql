-- A duration's place in a histogram that has three buckets to each doubling, from a microsecond.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_histogram_bucket(seconds float8) RETURNS smallint LANGUAGE sql IMMUTABLE AS $$
    SELECT floor(ln(abs(seconds) * 1e6 + 1) * (3 / ln(2::float8)))::smallint
$$;
