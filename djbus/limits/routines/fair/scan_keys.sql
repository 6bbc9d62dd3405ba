-- For `claim`: lock the oldest ready jobs of each of `p_keys` in one fair lane. A key gives up to its
-- entry of `p_counts`, from its entry of `p_from` on. It stops at `p_limit` jobs or about `p_bytes`.
-- It takes none from the position `p_end` on, and none that became ready after `p_ready_by`.
--
-- `report` has [index, jobs, next position, weight] for each key that gave any, and `is_full` says
-- that it stopped early, so that the keys after the last of those were not read.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_scan_keys(
    p_queue text, p_keys text[], p_from bigint[], p_counts integer[], p_limit integer,
    p_bytes bigint, p_paused_tasks text[], p_moment timestamptz, p_end bigint,
    p_ready_by timestamptz,
    OUT addresses tid[], OUT bytes bigint, OUT has_limits boolean, OUT report json,
    OUT is_full boolean, OUT has_items boolean
) LANGUAGE plpgsql AS $$
DECLARE
    paused text[] := djbus_paused_keys();
    declared jsonb := djbus_declared_sizes();
BEGIN
    WITH scanned AS MATERIALIZED (
        SELECT l.* FROM (
            SELECT s.*, sum(s.size) OVER (ROWS UNBOUNDED PRECEDING) - s.size AS ahead FROM (
                SELECT k.index, j.* FROM unnest(p_keys, p_from, p_counts)
                    WITH ORDINALITY k (name, low, jobs, index),
                LATERAL (
                    SELECT j.ctid AS address, j.position, j.limits, j.task,
                        CASE WHEN j.payload <> '' THEN octet_length(j.payload) ELSE (
                            SELECT octet_length(e.payload) + octet_length(e.headers)
                            FROM djbus_publishedevent e WHERE e.id = j.event
                        ) END AS size
                    FROM djbus_job j
                    WHERE j.state = 'ready' AND j.limits ? 'fair'
                        AND djbus_lane_hash(j.queue, j.position >> 51)
                            = djbus_lane_hash(p_queue, k.low >> 51)
                        AND (j.limits ->> 'fair') COLLATE "C" = k.name COLLATE "C"
                        AND j.position & 2251799813685247 >= k.low & 2251799813685247
                        AND j.position & 2251799813685247 <= (p_end - 1) & 2251799813685247
                        AND j.run_at <= p_ready_by
                        AND (j.expires_at IS NULL OR j.expires_at > p_moment)
                    ORDER BY j.position & 2251799813685247 LIMIT k.jobs FOR UPDATE SKIP LOCKED
                ) j WHERE k.name <> ALL (paused) LIMIT p_limit
            ) s
        ) l WHERE l.ahead < p_bytes
    )
    SELECT coalesce(array_agg(s.address), '{}'), coalesce(sum(s.size), 0),
        coalesce(bool_or(djbus_has_limits(s.limits) OR s.task = ANY (p_paused_tasks)), false), (
            SELECT coalesce(json_agg(json_build_array(k.index - 1, k.jobs, k.last + 1, coalesce(
                (SELECT f.weight FROM djbus_fairkey f WHERE f.name = p_keys[k.index]), k.weight, 1
            ))), '[]')
            FROM (
                SELECT o.index, count(*) AS jobs, max(o.position) AS last,
                    max(djbus_limit_size(o.limits, declared -> o.task, 'weight')) AS weight
                FROM scanned o GROUP BY o.index
            ) k
        ), coalesce(bool_or(s.limits ? 'chunk'), false)
    INTO addresses, bytes, has_limits, report, has_items FROM scanned s;
    is_full := cardinality(addresses) = p_limit OR bytes >= p_bytes;
END
$$;
