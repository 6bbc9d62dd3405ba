-- Whether a job with a rate key may wait in a worker's prefetch, as the `nth` of that key in its
-- claim, when the key had `room` for that many starts. It must then start within `start_margin`,
-- which is too short for a period under a second. A worker that crashes gives no start back, so a
-- period of over a minute risks only one in a claim, and never the last.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_may_reserve_start(per float8, room bigint, nth bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT per >= 1 AND (per <= 60 OR (nth = 1 AND room > 1))
$$;
