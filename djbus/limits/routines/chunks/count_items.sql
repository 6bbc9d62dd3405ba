-- Count what `lock_items` would read, with the rows that others have locked, and without those that
-- wait on a limit. Its caller has pinned the plans.
CREATE FUNCTION djbus_count_items(
    p_lane bigint, p_group text, p_from bigint, p_limit integer, p_skip tid[], p_moment timestamptz
) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    RETURN count(*) FROM (
        SELECT FROM djbus_job j
        WHERE j.limits ? 'chunk' AND j.process IS NULL AND j.position IS NOT NULL
            AND djbus_item_lane(j.state, j.position) = p_lane
            AND djbus_item_group(j.limits, j.crashes) COLLATE "C" = p_group COLLATE "C"
            AND djbus_item_place(j.state, j.position, j.run_at) >= p_from
            AND coalesce(j.expires_at > p_moment, true) AND j.ctid <> ALL (p_skip)
            AND j.state <> 'blocked'
        ORDER BY djbus_item_place(j.state, j.position, j.run_at) LIMIT p_limit
    ) others;
END
$$;
