-- Whether a job in any queue has this fair key. It sees every ready or running job, and of the
-- other waiting ones the newest.
CREATE FUNCTION djbus_fair_key_in_use(p_name text) RETURNS boolean
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN EXISTS (
        WITH RECURSIVE lanes (queue, lane) AS (
            (
                SELECT j.queue, j.position >> 51 FROM djbus_job j WHERE j.state = 'ready'
                ORDER BY j.queue, j.position LIMIT 1
            ) UNION ALL SELECT onward.queue, onward.lane FROM lanes l, LATERAL (
                SELECT j.queue, j.position >> 51 AS lane FROM djbus_job j WHERE j.state = 'ready'
                    AND (j.queue, j.position) >= (l.queue, (l.lane + 1) << 51)
                ORDER BY j.queue, j.position LIMIT 1
            ) onward
        )
        SELECT FROM lanes l, LATERAL (
            SELECT FROM djbus_job j
            WHERE j.state = 'ready' AND j.limits ? 'fair'
                AND djbus_lane_hash(j.queue, j.position >> 51) = djbus_lane_hash(l.queue, l.lane)
                AND (j.limits ->> 'fair') COLLATE "C" = p_name COLLATE "C"
            ORDER BY j.position & 2251799813685247 LIMIT 1
        ) head
    ) OR EXISTS (
        SELECT FROM djbus_job j WHERE j.state = 'running' AND j.limits ->> 'fair' = p_name
    ) OR EXISTS (
        SELECT FROM (SELECT j.limits FROM djbus_job j ORDER BY j.id DESC LIMIT 10000) newest
        WHERE newest.limits ->> 'fair' = p_name
    );
END
$$;
