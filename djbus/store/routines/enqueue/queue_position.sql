-- A ready job's place in its queue; lower goes first. `store/positions.py` has the layout.
-- With a fair key in its `limits`, a job of kind 2 or 3 goes to the fair lane.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_queue_position(
    priority integer, kind integer, serial bigint, limits jsonb = NULL
) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT (((100 - priority) * 4 + kind)::bigint << 52) | serial
        | CASE WHEN limits ? 'fair' THEN (kind >> 1) * 3::bigint << 51 ELSE 0 END
$$;
