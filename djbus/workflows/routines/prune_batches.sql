-- Delete up to `p_limit` batches that finished `p_keep` seconds ago. A batch is kept while it has a
-- dead member, or a callback that is live or dead. Inner batches go after the batch around them.
CREATE FUNCTION djbus_prune_batches(p_keep float8, p_limit integer) RETURNS integer
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    oldest timestamptz := clock_timestamp() - make_interval(secs => p_keep);
    ids bigint[] := ARRAY(
        SELECT b.id FROM djbus_batch b
        WHERE b.finished_at <= oldest AND b.parent IS NULL AND b.dead = 0
            AND NOT EXISTS (SELECT FROM djbus_batchchange c WHERE c.batch = b.id OFFSET 0)
            AND NOT EXISTS (
                SELECT FROM jsonb_each(b.fired) callback,
                    djbus_dependency_state(callback.value::bigint) f
                WHERE f.state IN ('live', 'dead')
            )
        ORDER BY b.finished_at LIMIT p_limit
    );
BEGIN
    IF ids = '{}' OR NOT pg_try_advisory_xact_lock(hashtext('djbus followups'), 0) THEN
        RETURN 0;
    END IF;
    -- A batch that is getting new members is locked, and is skipped.
    -- `+ '0'` keeps the planner from reading the index on `finished_at`.
    WITH gone AS (
        DELETE FROM djbus_batch b WHERE b.id = ANY (ARRAY(
            SELECT l.id FROM djbus_batch l WHERE l.id = ANY (ids) AND l.finished_at + '0' <= oldest
            FOR UPDATE SKIP LOCKED
        )) RETURNING b.id
    )
    SELECT array_agg(g.id) INTO ids FROM gone g;
    UPDATE djbus_batch SET parent = NULL WHERE parent = ANY (ids);
    RETURN coalesce(cardinality(ids), 0);
END
$$;
