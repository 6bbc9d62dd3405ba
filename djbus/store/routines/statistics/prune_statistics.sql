-- Delete old statistics, activity and notes, up to `p_limit` rows of each kind. Minutes are kept
-- for two days, and hours and all else for 90. Gives the most that it deleted of any kind.
CREATE FUNCTION djbus_prune_statistics(p_limit integer) RETURNS integer LANGUAGE plpgsql {pinned} AS $$
DECLARE
    oldest timestamptz := clock_timestamp() - interval '90 days';
    kept record;
    deleted integer;
    most integer := 0;
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('djbus statistics'), 0) THEN
        RETURN 0;
    END IF;
    FOR kept IN
        SELECT * FROM (VALUES (60, oldest + interval '88 days'), (3600, oldest)) k (span, since)
    LOOP
        DELETE FROM djbus_rollup WHERE id = ANY (ARRAY(
            SELECT id FROM djbus_rollup WHERE span = kept.span AND start < kept.since
            ORDER BY start LIMIT p_limit
        ));
        GET DIAGNOSTICS deleted = ROW_COUNT;
        most := greatest(most, deleted);
        DELETE FROM djbus_series WHERE id = ANY (ARRAY(
            SELECT id FROM djbus_series WHERE span = kept.span AND start < kept.since
            ORDER BY start LIMIT p_limit
        ));
        GET DIAGNOSTICS deleted = ROW_COUNT;
        most := greatest(most, deleted);
    END LOOP;
    DELETE FROM djbus_activity WHERE id = ANY (ARRAY(
        SELECT id FROM djbus_activity WHERE at < oldest ORDER BY at LIMIT p_limit
    ));
    GET DIAGNOSTICS deleted = ROW_COUNT;
    most := greatest(most, deleted);

    DELETE FROM djbus_declaration WHERE digest = ANY (ARRAY(
        SELECT digest FROM djbus_declaration WHERE omitted_since < oldest AND NOT in_force
        LIMIT p_limit FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS deleted = ROW_COUNT;
    most := greatest(most, deleted);
    DELETE FROM djbus_release WHERE id = ANY (ARRAY(
        SELECT id FROM djbus_release
        WHERE at < oldest AND id < (SELECT max(id) FROM djbus_release) ORDER BY id LIMIT p_limit
    ));
    GET DIAGNOSTICS deleted = ROW_COUNT;
    most := greatest(most, deleted);

    -- A queue that has been quiet for so long has no run of failures to go on with.
    WITH quiet AS (
        DELETE FROM djbus_gauge WHERE name = ANY (ARRAY(
            SELECT name FROM djbus_gauge WHERE read_at < oldest AND name <> '' LIMIT p_limit
            FOR UPDATE SKIP LOCKED
        )) RETURNING name
    ), closed AS (
        DELETE FROM djbus_breaker WHERE id = ANY (ARRAY(
            SELECT id FROM djbus_breaker
            WHERE kind = 'queue' AND name = ANY (ARRAY(SELECT name FROM quiet))
            FOR UPDATE SKIP LOCKED
        ))
    )
    SELECT greatest(most, count(*)) INTO most FROM quiet;

    -- A pause that has ended, by hand or by itself, has `paused_until`.
    DELETE FROM djbus_queue WHERE name = ANY (ARRAY(
        SELECT name FROM djbus_queue WHERE paused_until < oldest LIMIT p_limit FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS deleted = ROW_COUNT;
    most := greatest(most, deleted);
    DELETE FROM djbus_taskpause WHERE name = ANY (ARRAY(
        SELECT name FROM djbus_taskpause WHERE paused_until < oldest LIMIT p_limit
        FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS deleted = ROW_COUNT;
    most := greatest(most, deleted);

    -- An outbox that nothing relays any more will never say that it has let go of its events.
    DELETE FROM djbus_relay WHERE looked_at < oldest;
    UPDATE djbus_publishedevent SET kept_from = clock_timestamp() WHERE id = ANY (ARRAY(
        SELECT e.id FROM djbus_publishedevent e
        WHERE e.kept_from IS NULL AND e.published_at < oldest
            AND NOT EXISTS (SELECT FROM djbus_relay r WHERE r.alias = e.outbox)
        LIMIT p_limit FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN greatest(most, deleted);
END
$$;
