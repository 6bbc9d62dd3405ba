-- How many starts of a rate key lie within the last `p_per` seconds. If that is `p_count` or more,
-- `opens_at` is when there is room again. `record_starts` describes how starts are stored.
CREATE FUNCTION djbus_rate_usage(
    p_name text, p_count float8, p_per float8, p_moment timestamptz,
    OUT used bigint, OUT opens_at timestamptz
) LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    SELECT coalesce(max(s.since), 0),
        to_timestamp(max(s.last) FILTER (WHERE s.since >= p_count) + p_per)
    INTO used, opens_at
    FROM (
        SELECT (entry.value -> 1)::float8 AS last,
            sum((entry.value -> 2)::bigint) OVER (ROWS UNBOUNDED PRECEDING) AS since
        FROM djbus_lock l, jsonb_array_elements(l.starts) entry
        WHERE l.name = p_name AND (entry.value -> 1)::float8 > date_part('epoch', p_moment) - p_per
    ) s;
END
$$;
