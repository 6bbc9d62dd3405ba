-- Make the filling items of `p_queues` due, as if their wait were over. Gives how many it changed.
CREATE FUNCTION djbus_end_filling(p_queues text[]) RETURNS integer LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    addresses tid[] := ARRAY(
        SELECT j.ctid FROM djbus_job j
        WHERE j.limits ? 'chunk' AND j.process IS NULL AND j.position IS NOT NULL
            AND djbus_item_lane(j.state, j.position) = -1
            AND j.queue = ANY (p_queues) AND j.run_at > moment
        FOR UPDATE SKIP LOCKED
    );
BEGIN
    UPDATE djbus_job j SET run_at = moment WHERE j.ctid = ANY (addresses);
    RETURN cardinality(addresses);
END
$$;
