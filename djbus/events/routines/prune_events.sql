-- Look at up to `p_limit` events whose retention is over. Delete those that have no job left (live,
-- dead or finished), and keep the others for a while longer. Gives how many it looked at.
--
-- An event that a job may yet `receive` is kept too, for up to 30 days from its publishing.
CREATE FUNCTION djbus_prune_events(p_keep float8, p_limit integer) RETURNS integer
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    oldest timestamptz := clock_timestamp() - make_interval(secs => p_keep);
    needed bigint[];
    unneeded bigint[];
    wanted_since timestamptz;
BEGIN
    IF NOT EXISTS (SELECT FROM djbus_publishedevent e WHERE e.kept_from <= oldest) THEN
        RETURN 0;
    END IF;
    wanted_since := djbus_events_wanted_since();
    SELECT array_agg(e.id) FILTER (WHERE e.is_needed),
        array_agg(e.id) FILTER (WHERE NOT e.is_needed)
    INTO needed, unneeded
    FROM (
        SELECT old.id, EXISTS (SELECT FROM djbus_job j WHERE j.id = ANY (jobs.ids))
            OR EXISTS (SELECT FROM djbus_deadjob d WHERE d.id = ANY (jobs.ids))
            OR EXISTS (SELECT FROM djbus_finishedjob f WHERE f.id = ANY (jobs.ids))
            OR coalesce(old.published_at >= wanted_since, false)
                AND coalesce(old.due_at, old.published_at) > clock_timestamp() - interval '30 days'
            AS is_needed
        FROM (
            SELECT id, deliveries, published_at, due_at
            FROM djbus_publishedevent WHERE kept_from <= oldest
            ORDER BY kept_from LIMIT p_limit FOR UPDATE SKIP LOCKED
        ) old, LATERAL (
            SELECT array_agg((delivery.value -> 1)::bigint) AS ids
            FROM jsonb_array_elements(old.deliveries) delivery
        ) jobs OFFSET 0
    ) e;
    DELETE FROM djbus_publishedevent WHERE id = ANY (unneeded);
    UPDATE djbus_publishedevent
    SET kept_from = oldest + make_interval(secs => least(greatest(p_keep, 1), 3600))
    WHERE id = ANY (needed);
    RETURN coalesce(cardinality(needed), 0) + coalesce(cardinality(unneeded), 0);
END
$$;
