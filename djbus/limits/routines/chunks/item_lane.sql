-- The first column of the index `djbus_job_items`: a waiting item's lane, or -1 if it is filling.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_item_lane(state text, place bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN state = 'scheduled' THEN -1 ELSE place >> 51 END
$$;
