-- A ready job's place in its queue; lower goes first. `store/positions.py` has the layout.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_queue_position(priority integer, kind integer, serial bigint)
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT (((100 - priority) * 4 + kind)::bigint << 52) | serial
$$;
