-- Delete old statistics and activity, up to `p_limit` rows of each kind. Minutes are kept for two
-- days, and hours and all else for 90. Gives the most that it deleted of any kind.
CREATE FUNCTION djbus_forget_v1(p_limit integer) RETURNS integer LANGUAGE plpgsql {pinned} AS $$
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
    DELETE FROM djbus_declaration WHERE omitted_since < oldest AND NOT in_force;
    DELETE FROM djbus_gauge WHERE read_at < oldest AND name <> '';
    DELETE FROM djbus_release WHERE at < oldest AND id < (SELECT max(id) FROM djbus_release);
    RETURN greatest(most, deleted);
END
$$;
