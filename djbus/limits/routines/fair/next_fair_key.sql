-- The first key after `p_after` that has a ready job in this lane, with that key's oldest job.
-- It is one descent of `djbus_job_fair`, whatever the backlog of the keys before it.
-- It has no SET clause, so that the planner inlines it. It says `$1`, because in an SQL function a
-- column of the same name would hide the parameter.
CREATE FUNCTION djbus_next_fair_key(p_queue text, p_lane bigint, p_after text)
RETURNS TABLE (key text, place bigint) LANGUAGE sql STABLE AS $$
    SELECT j.limits ->> 'fair', j.position FROM {schema}.djbus_job j
    WHERE j.state = 'ready' AND j.limits ? 'fair'
        AND {schema}.djbus_lane_hash(j.queue, j.position >> 51) = {schema}.djbus_lane_hash($1, $2)
        AND (j.limits ->> 'fair') COLLATE "C" > $3 COLLATE "C"
    ORDER BY (j.limits ->> 'fair') COLLATE "C", j.position & 2251799813685247 LIMIT 1
$$;
