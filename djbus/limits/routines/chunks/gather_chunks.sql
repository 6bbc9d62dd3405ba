-- For `claim`, after `admit`: let the `p_items` of `form_chunks` follow their `p_leaders`. If a leader
-- is among the jobs at `p_addresses`, which are to be claimed, its items join those. If it was
-- parked, they are parked behind it. Otherwise they stay as they are.
--
-- `ids` and `slots` are as those of `admit`, with no slot for an item that follows. `chunks` has
-- [leader, ids of all its items] for each chunk, and `ready` has [queue, first position] for each
-- lane in which an item was left, since the worker's cursor has passed it.
CREATE FUNCTION djbus_gather_chunks(
    p_items bigint[], p_leaders bigint[], p_addresses tid[], p_ids bigint[], p_slots integer[],
    OUT addresses tid[], OUT ids bigint[], OUT slots integer[], OUT chunks json, OUT ready json,
    OUT parked integer
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    chunk record;
    followers bigint[] := '{}';
    left_over bigint[] := '{}';
    claimed json[] := '{}';
BEGIN
    parked := 0;
    FOR chunk IN
        SELECT c.*, leader.* FROM (
            SELECT i.leader, array_agg(i.id) AS ids FROM unnest(p_items, p_leaders) i (id, leader)
            GROUP BY i.leader
        ) c LEFT JOIN LATERAL (
            SELECT j.ctid = ANY (p_addresses) AS is_claimed, j.state, j.waits_on, j.position,
                j.limits
            FROM djbus_job j WHERE j.id = c.leader OFFSET 0
        ) leader ON true
    LOOP
        IF chunk.is_claimed THEN
            followers := followers || array_remove(chunk.ids, chunk.leader);
            claimed := claimed || json_build_array(chunk.leader, chunk.ids);
        ELSIF chunk.state = 'blocked' THEN
            UPDATE djbus_job j SET
                state = 'blocked', cause = NULL, run_at = least(j.run_at, clock_timestamp()),
                -- Only one job of a line waits on the line's concurrency or rate key.
                waits_on = CASE WHEN djbus_key_kind(chunk.waits_on) IN ('concurrency', 'rate')
                    THEN coalesce(chunk.limits ->> 'line', chunk.waits_on) ELSE chunk.waits_on END,
                -- A chunk takes one turn among the fair keys that wait.
                position = CASE WHEN chunk.position & (1::bigint << 50) <> 0 THEN chunk.position
                    ELSE djbus_queue_position(j.priority, 1, j.id) END
            WHERE j.id = ANY (array_remove(chunk.ids, chunk.leader));
            parked := parked + cardinality(chunk.ids) - 1;
        ELSE
            left_over := left_over || chunk.ids;
        END IF;
    END LOOP;

    chunks := to_json(claimed);
    addresses := p_addresses || ARRAY(SELECT j.ctid FROM djbus_job j WHERE j.id = ANY (followers));
    IF p_ids IS NOT NULL THEN
        SELECT array_agg(job.id), array_agg(job.slot) INTO ids, slots
        FROM (SELECT * FROM unnest(p_ids || followers, p_slots) job (id, slot) ORDER BY 1) job;
    END IF;
    SELECT coalesce(json_agg(json_build_array(lane.queue, lane.first)), '[]') INTO ready FROM (
        SELECT j.queue, min(j.position) AS first FROM djbus_job j
        WHERE j.id = ANY (left_over) AND concat(j.state) = 'ready'
        GROUP BY j.queue, j.position >> 51
    ) lane;
END
$$;
