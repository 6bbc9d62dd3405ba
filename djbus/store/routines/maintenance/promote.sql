-- Make ready up to `p_limit` jobs whose time has come, or comes by `p_horizon` if that is given.
-- A retry is older than whatever waits in its queue and goes ahead of it; other jobs join the end.
-- `lanes` has [queue, first new position] for each lane that grew, `jobs` is how many were made
-- ready, and `due_in` the seconds until the next is due.
CREATE FUNCTION djbus_promote(
    p_limit integer, p_horizon timestamptz, OUT lanes json, OUT jobs integer, OUT due_in float8
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    horizon timestamptz := coalesce(p_horizon, moment);
    ids bigint[];
    serials bigint[];
BEGIN
    SELECT array_agg(d.id ORDER BY d.id), array_agg(d.serial ORDER BY d.id) INTO ids, serials
    FROM (
        SELECT l.id, nextval('djbus_job_id_seq') AS serial
        FROM (
            SELECT j.id, j.run_at FROM djbus_job j
            WHERE j.state IN ('scheduled', 'retrying') AND j.run_at <= horizon
            ORDER BY j.run_at LIMIT p_limit FOR UPDATE SKIP LOCKED
        ) l
        ORDER BY l.run_at, l.id
    ) d;

    jobs := coalesce(cardinality(ids), 0);
    IF jobs > 0 THEN
        WITH promoted AS (
            UPDATE djbus_job j SET
                state = 'ready',
                run_at = least(j.run_at, moment),
                position = djbus_queue_position(
                    j.priority,
                    CASE WHEN j.crashes > 0 THEN 0 WHEN j.state = 'retrying' THEN 2 ELSE 3 END,
                    serials[width_bucket(j.id, ids)], j.limits
                )
            WHERE j.id = ANY (ids)
            RETURNING j.queue, j.position
        )
        SELECT json_agg(json_build_array(lane.queue, lane.first)) INTO lanes FROM (
            SELECT p.queue, min(p.position) AS first FROM promoted p
            GROUP BY p.queue, p.position >> 51
        ) lane;
    END IF;

    due_in := extract(epoch FROM (
        SELECT j.run_at FROM djbus_job j
        WHERE j.state IN ('scheduled', 'retrying') AND j.run_at > horizon
        ORDER BY j.run_at LIMIT 1
    ) - clock_timestamp());
END
$$;
