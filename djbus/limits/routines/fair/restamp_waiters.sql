-- Apply an operator's change of the fair key `p_name` to those of its jobs that wait on a
-- concurrency, rate or line key. If it is paused they go back to the fair lane, where they are in
-- nobody's way. Otherwise they get the stamps of its present weight: see `stamp_waiters`.
-- It waits for no lock. A waiter that is locked is being admitted.
CREATE FUNCTION djbus_restamp_waiters(p_name text) RETURNS void LANGUAGE plpgsql {pinned} AS $$
DECLARE
    serial_mask constant bigint := (1::bigint << 51) - 1;
    least_stamp constant bigint := 1::bigint << 50;
    declared jsonb := djbus_declared_sizes();
    is_paused boolean := p_name = ANY (djbus_paused_keys());
BEGIN
    WITH waiters AS MATERIALIZED (
        SELECT j.ctid AS address, j.waits_on, j.priority, j.position & serial_mask AS stamp,
            djbus_turn_length(j.limits, declared -> j.task) AS turn
        FROM djbus_job j
        WHERE j.waits_on IS NOT NULL AND j.position & 1125899906842624 <> 0
            AND coalesce(j.limits ->> 'fair', '') COLLATE "C" = p_name COLLATE "C"
            AND concat(j.state) = 'blocked'
            AND (j.crashes = 0 OR NOT is_paused)
        FOR UPDATE SKIP LOCKED
    ), stamped AS MATERIALIZED (
        SELECT w.address, least(
            greatest(first_value(w.stamp) OVER by_key, least_stamp)
                -- The items of a chunk have one stamp, and take one turn.
                + (dense_rank() OVER by_key - 1) * max(w.turn) OVER (PARTITION BY w.waits_on),
            serial_mask
        )::bigint AS stamp
        FROM waiters w
        WINDOW by_key AS (PARTITION BY w.waits_on, w.priority ORDER BY w.stamp)
    )
    UPDATE djbus_job j SET
        state = CASE WHEN is_paused THEN 'ready' ELSE j.state END,
        waits_on = CASE WHEN NOT is_paused THEN j.waits_on END,
        position = CASE WHEN is_paused THEN djbus_queue_position(j.priority, 3, j.id, j.limits)
            ELSE djbus_queue_position(j.priority, 1, s.stamp) END
    FROM stamped s WHERE j.ctid = s.address;
END
$$;
