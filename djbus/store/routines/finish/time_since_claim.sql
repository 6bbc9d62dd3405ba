-- `claimed_at` plus the job's entry in `microseconds`, which has one entry for each of the sorted
-- `ids`.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_time_since_claim(
    claimed_at timestamptz, id bigint, ids bigint[], microseconds bigint[]
) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT claimed_at + microseconds[width_bucket(id, ids)] * interval '1 us'
$$;
