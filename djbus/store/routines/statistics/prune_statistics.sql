-- Delete old statistics, activity and other records, up to `p_limit` rows of each kind. Statistics
-- by the minute are kept for two days, and all else for 90. Gives the most that it deleted of any
-- kind.
CREATE FUNCTION djbus_prune_statistics(p_limit integer) RETURNS integer
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    oldest timestamptz := clock_timestamp() - interval '90 days';
    table_name text;
    old_rows text;
    deleted integer;
    most integer := 0;
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('djbus statistics'), 0) THEN
        RETURN 0;
    END IF;
    -- `$1` is 90 days ago, and `$2` is two days ago.
    FOR table_name, old_rows IN VALUES
        ('djbus_rollup', 'span = 60 AND start < $2 ORDER BY start'),
        ('djbus_series', 'span = 60 AND start < $2 ORDER BY start'),
        ('djbus_rollup', 'span = 3600 AND start < $1 ORDER BY start'),
        ('djbus_series', 'span = 3600 AND start < $1 ORDER BY start'),
        ('djbus_taskrevision', 'last_at < $1'),
        ('djbus_activity', 'at < $1 ORDER BY at'),
        ('djbus_declaration', 'omitted_since < $1 AND NOT in_force'),
        ('djbus_release', 'at < $1 AND id < (SELECT max(r.id) FROM djbus_release r) ORDER BY id'),
        -- A pause that has ended, by hand or by itself, has `paused_until`.
        ('djbus_queue', 'paused_until < $1'),
        ('djbus_taskpause', 'paused_until < $1'),
        ('djbus_fairkey', 'weight IS NULL AND (paused_until < $1 OR paused_at IS NULL)')
    LOOP
        EXECUTE format(
            'DELETE FROM %1$I WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM %1$I WHERE %2$s LIMIT $3 FOR UPDATE SKIP LOCKED
            ))', table_name, old_rows
        ) USING oldest, oldest + interval '88 days', p_limit;
        GET DIAGNOSTICS deleted = ROW_COUNT;
        most := greatest(most, deleted);
    END LOOP;

    -- A queue that has been quiet for so long loses its breaker too, whose failures are stale.
    WITH quiet AS (
        DELETE FROM djbus_gauge g WHERE g.name = ANY (ARRAY(
            SELECT o.name FROM djbus_gauge o WHERE o.read_at < oldest AND o.name <> '' LIMIT p_limit
            FOR UPDATE SKIP LOCKED
        )) RETURNING g.name
    ), closed AS (
        DELETE FROM djbus_breaker b WHERE b.id = ANY (ARRAY(
            SELECT o.id FROM djbus_breaker o
            WHERE o.kind = 'queue' AND o.name = ANY (ARRAY(SELECT q.name FROM quiet q))
            FOR UPDATE SKIP LOCKED
        ))
    )
    SELECT greatest(most, count(*)) INTO most FROM quiet;

    -- If an outbox is no longer relayed, `record_relay` will never start its events' retention.
    DELETE FROM djbus_relay WHERE looked_at < oldest;
    UPDATE djbus_publishedevent p SET kept_from = clock_timestamp() WHERE p.id = ANY (ARRAY(
        SELECT e.id FROM djbus_publishedevent e
        WHERE e.kept_from IS NULL AND e.published_at < oldest
            AND NOT EXISTS (SELECT FROM djbus_relay r WHERE r.alias = e.outbox)
        LIMIT p_limit FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN greatest(most, deleted);
END
$$;
