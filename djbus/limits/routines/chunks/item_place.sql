-- The third column of the index `djbus_job_items`: a waiting item's position, or its deadline in
-- seconds if it is filling. It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_item_place(state text, place bigint, run_at timestamptz) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN state = 'scheduled'
        THEN date_part('epoch', run_at - timestamptz 'epoch')::bigint ELSE place END
$$;
