-- Record a run of an entry, or a skipped tick, and keep only the entry's newest 100 rows.
-- Consecutive ticks that were skipped for the same reason share one row.
CREATE FUNCTION djbus_recurring_record(
    p_key text, p_tick timestamptz, p_job bigint, p_by text,
    p_skipped text = NULL, p_first timestamptz = NULL, p_behind bigint = NULL
) RETURNS void LANGUAGE plpgsql {pinned} AS $$
DECLARE
    newest bigint := (
        SELECT id FROM djbus_recurringtaskrun WHERE key = p_key ORDER BY key DESC, id DESC LIMIT 1
    );
BEGIN
    UPDATE djbus_recurringtaskrun r SET tick = p_tick, at = clock_timestamp()
    WHERE r.id = newest AND r.skipped = p_skipped AND r.behind IS NOT DISTINCT FROM p_behind;
    IF FOUND THEN
        RETURN;
    END IF;
    INSERT INTO djbus_recurringtaskrun (key, at, by, job_id, tick, skipped, first_tick, behind)
    VALUES (p_key, clock_timestamp(), p_by, p_job, p_tick, p_skipped, p_first, p_behind);
    DELETE FROM djbus_recurringtaskrun r WHERE r.id = ANY (ARRAY(
        SELECT run.id FROM djbus_recurringtaskrun run WHERE run.key = p_key
        ORDER BY run.id DESC OFFSET 100
    ));
END
$$;
