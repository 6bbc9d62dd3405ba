-- Up to `p_limit` due entries that the caller may fire: those made by `djbus.schedule`, and those
-- in its own settings (`p_digests`). Each is [key, definition, cursor, present time].
-- `wait` is the seconds until the next is due. First it copies onto each run how its job ended.
-- Times are whole microseconds since 1970, so the connection's time zone cannot affect them.
CREATE FUNCTION djbus_recurring_due(
    p_digests text[], p_limit integer, OUT entries json, OUT wait float8
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    ending record;
BEGIN
    FOR ending IN SELECT * FROM djbus_take_endings('recurring') LOOP
        UPDATE djbus_recurringtaskrun r SET
            outcome = ending.outcome, started_at = ending.started_at,
            finished_at = ending.finished_at
        WHERE r.id = ANY (ARRAY(
            SELECT run.id FROM djbus_recurringtaskrun run WHERE run.job_id = ending.job_id
            FOR UPDATE SKIP LOCKED
        ));
    END LOOP;

    entries := array_to_json(ARRAY(
        SELECT json_build_array(
            t.key, t.definition::text, (extract(epoch FROM t.cursor) * 1000000)::bigint,
            (extract(epoch FROM moment + t.ahead) * 1000000)::bigint
        ) FROM djbus_recurringtask t
        WHERE t.due_at <= moment AND (t.digest IS NULL OR t.digest = ANY (p_digests))
        ORDER BY t.due_at LIMIT p_limit FOR UPDATE SKIP LOCKED
    ));

    wait := extract(epoch FROM (
        SELECT t.due_at FROM djbus_recurringtask t WHERE t.due_at > moment
        ORDER BY t.due_at LIMIT 1
    ) - clock_timestamp());
END
$$;
