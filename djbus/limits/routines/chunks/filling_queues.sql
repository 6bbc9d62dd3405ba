-- The queues that have filling items.
CREATE FUNCTION djbus_filling_queues() RETURNS SETOF text LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT j.queue COLLATE "default" FROM djbus_job j
    WHERE j.limits ? 'chunk' AND j.process IS NULL AND j.position IS NOT NULL
        AND djbus_item_lane(j.state, j.position) = -1;
END
$$;
