-- The first column of the index `djbus_job_fair`, which stands for a queue and a lane. One number
-- is much quicker to compare than a text and a number, and every fair job is inserted there.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_lane_hash(queue text, lane bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT pg_catalog.hashtextextended(queue, lane)
$$;
