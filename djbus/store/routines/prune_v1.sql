-- Delete finished jobs whose time is up, with their failures: at most `p_limit` that follow
-- KEEP_FINISHED and as many with a `keep` of their own. Gives how many it deleted.
CREATE FUNCTION djbus_prune_v1(p_keep float8, p_limit integer) RETURNS integer
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    oldest timestamptz := moment - make_interval(secs => p_keep);
    ids bigint[] := ARRAY(
        SELECT f.id FROM djbus_finishedjob f WHERE f.keep_until IS NULL AND f.finished_at <= oldest
        ORDER BY f.finished_at LIMIT p_limit FOR UPDATE SKIP LOCKED
    ) || ARRAY(
        SELECT f.id FROM djbus_finishedjob f WHERE f.keep_until <= moment
        ORDER BY f.keep_until LIMIT p_limit FOR UPDATE SKIP LOCKED
    );
BEGIN
    WITH gone AS (
        DELETE FROM djbus_finishedjob f WHERE f.id = ANY (ids) RETURNING f.id, f.claim, f.outcome
    )
    DELETE FROM djbus_failedevent e WHERE e.job_id = ANY (ARRAY(
        SELECT g.id FROM gone g WHERE g.claim > 1 OR g.outcome <> 'succeeded'
    ));
    RETURN cardinality(ids);
END
$$;
