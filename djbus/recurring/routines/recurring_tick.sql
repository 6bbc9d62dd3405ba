-- Move cursors, and make the jobs of the ticks that they pass, together. A move counts only if
-- the entry is still as its caller read it, so each tick is dealt with once. One that fails, or
-- that comes with an `error`, leaves its ticks owed and is tried again later.
-- Gives a row for each job, each skipped tick and each failure. `p_moves` is made by
-- `recurring/ticking.py`. An open transaction that holds a job's unique key is such a failure, so
-- that it holds up no other entry.
CREATE FUNCTION djbus_recurring_tick(p_moves jsonb) RETURNS TABLE (
    name text, stamp text, job bigint, queue text, place bigint, due_in float8, skip text,
    fault text
) LANGUAGE plpgsql {pinned} SET lock_timeout = '100ms' AS $$
DECLARE
    move record;
    one record;
    made record;
    obstacle bigint;
    news jsonb[];
BEGIN
    FOR move IN SELECT * FROM jsonb_to_recordset(p_moves) AS m (
        key text, definition jsonb, cursor timestamptz, new_cursor timestamptz, next timestamptz,
        first_missed timestamptz, last_missed text, ticks jsonb, error text
    ) LOOP
        PERFORM FROM djbus_recurringtask t
        WHERE t.key = move.key AND t.cursor = move.cursor AND t.definition = move.definition
            AND t.due_at <= clock_timestamp()
        FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;

        news := '{}';
        IF move.error IS NULL THEN BEGIN
            IF move.last_missed IS NOT NULL THEN
                PERFORM djbus_recurring_record(
                    move.key, move.last_missed::timestamptz, NULL, NULL, 'missed', move.first_missed
                );
                news := news || jsonb_build_object('stamp', move.last_missed, 'skip', 'missed');
            END IF;
            FOR one IN SELECT * FROM jsonb_to_recordset(move.ticks) AS k (at text, draft jsonb) LOOP
                obstacle := (
                    SELECT j.id FROM djbus_job j
                    WHERE move.definition -> 'overlap' = 'false' AND j.id = ANY (ARRAY(
                        SELECT coalesce(r.job_id, r.behind) FROM djbus_recurringtaskrun r
                        WHERE r.key = move.key
                    )) LIMIT 1
                );
                IF obstacle IS NULL THEN
                    SELECT * INTO made FROM djbus_enqueue_row(one.draft, NULL, true);
                    obstacle := CASE WHEN made.twin IS NOT NULL THEN made.job_id END;
                END IF;
                IF obstacle IS NULL THEN
                    PERFORM djbus_recurring_record(
                        move.key, one.at::timestamptz, made.job_id, NULL
                    );
                    news := news || (to_jsonb(made) || jsonb_build_object(
                        'stamp', one.at, 'queue', one.draft -> 'queue'
                    ));
                ELSE
                    PERFORM djbus_recurring_record(
                        move.key, one.at::timestamptz, NULL, NULL, 'overlap', one.at::timestamptz,
                        obstacle
                    );
                    news := news || jsonb_build_object('stamp', one.at, 'skip', 'overlap');
                END IF;
            END LOOP;
            UPDATE djbus_recurringtask t
            SET cursor = move.new_cursor, due_at = move.next - t.ahead, failures = 0, error = ''
            WHERE t.key = move.key;
        EXCEPTION WHEN OTHERS THEN
            move.error := SQLERRM;
        END; END IF;

        IF move.error IS NOT NULL THEN
            UPDATE djbus_recurringtask t SET
                failures = t.failures + 1, error = move.error,
                due_at = clock_timestamp() + djbus_entry_retry_delay(t.failures + 1)
            WHERE t.key = move.key;
            news := ARRAY[jsonb_build_object('fault', move.error)];
        END IF;
        RETURN QUERY
        SELECT move.key, n.* FROM jsonb_to_recordset(to_jsonb(news)) AS n (
            stamp text, job_id bigint, queue text, place bigint, due_in float8, skip text,
            fault text
        );
    END LOOP;
END
$$;
