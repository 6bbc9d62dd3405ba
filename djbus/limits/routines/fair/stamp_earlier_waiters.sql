-- For `admit`: give stamps to the jobs that waited on the key `p_name` before any fair job did, so
-- that they take turns as one more fair key. See `stamp_waiters`.
--
-- A call stamps the newest 10,000, which bounds the time for which the key is locked. The rest still
-- go first, so the order holds until later calls have stamped them too.
-- The waiters at `p_leaving` are not touched, as the caller has yet to move them by those addresses.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_stamp_earlier_waiters(p_name text, p_priority integer, p_leaving tid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    lane bigint := djbus_queue_position(p_priority, 1, 0);
    least_stamp constant bigint := 1::bigint << 50;
    turn float8 := djbus_turn_length('{}', '{}');
BEGIN
    WITH newest AS MATERIALIZED (
        -- The items of a chunk take one turn together.
        SELECT j.ctid AS address, sum(1 / coalesce((j.limits -> 'chunk_size')::float8, 1))
            OVER (ORDER BY j.position ROWS UNBOUNDED PRECEDING) AS turns
        FROM djbus_job j
        WHERE j.waits_on = p_name AND j.position >= lane AND j.position < lane + least_stamp
            AND concat(j.state) = 'blocked' AND j.ctid <> ALL (p_leaving)
        ORDER BY 2 DESC LIMIT 10000
    ), locked AS MATERIALIZED (
        SELECT n.* FROM newest n,
            LATERAL (SELECT FROM djbus_job j WHERE j.ctid = n.address FOR UPDATE SKIP LOCKED) j
    )
    UPDATE djbus_job j SET position = lane + least_stamp + (l.turns * turn)::bigint
    FROM locked l WHERE j.ctid = l.address;
END
$$;
