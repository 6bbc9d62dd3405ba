-- Those of the keys `p_names` on which a job with a stamp waits: see `stamp_waiters`.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_stamped_keys(p_names text[]) RETURNS SETOF text LANGUAGE sql STABLE AS $$
    SELECT k.name FROM unnest($1) k (name), LATERAL (
        SELECT FROM {schema}.djbus_job j
        WHERE j.waits_on = k.name AND j.position & 1125899906842624 <> 0
        ORDER BY coalesce(j.limits ->> 'fair', '') COLLATE "C" LIMIT 1
    ) stamped
$$;
