-- A worker starts a job a little after its claim, so a start counts from this many seconds later.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_start_margin(per float8) RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT least(per * 0.05, 0.25)
$$;
