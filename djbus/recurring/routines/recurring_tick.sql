-- Move the cursors of entries, and enqueue a job for each tick that they pass, together.
-- `recurring/ticking.py` makes `p_moves`. A move counts only if its entry is still as the caller
-- read it, so each tick is dealt with once. Gives a row for each job, each skipped tick and each
-- failure.
--
-- A move that fails, or that comes with an `error`, leaves its ticks owed and is tried again later.
-- Waiting for a job's unique key soon counts as a failure, so that it holds up no other entry.
CREATE FUNCTION djbus_recurring_tick(p_moves jsonb) RETURNS TABLE (
    name text, stamp text, job bigint, queue text, place bigint, due_in float8, skip text,
    fault text
) LANGUAGE plpgsql {pinned} SET lock_timeout = '100ms' AS $$
DECLARE
    move record;
    tick record;
    enqueued record;
    overlapping bigint;
    results jsonb[];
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

        results := '{}';
        IF move.error IS NULL THEN BEGIN
            IF move.last_missed IS NOT NULL THEN
                PERFORM djbus_recurring_record(
                    move.key, move.last_missed::timestamptz, NULL, NULL, 'missed', move.first_missed
                );
                results := results
                    || jsonb_build_object('stamp', move.last_missed, 'skip', 'missed');
            END IF;
            FOR tick IN
                SELECT k.at, k.draft AS job_row
                FROM jsonb_to_recordset(move.ticks) AS k (at text, draft jsonb)
            LOOP
                overlapping := (
                    SELECT j.id FROM djbus_job j
                    WHERE move.definition -> 'overlap' = 'false' AND j.id = ANY (ARRAY(
                        SELECT coalesce(r.job_id, r.behind) FROM djbus_recurringtaskrun r
                        WHERE r.key = move.key
                    )) LIMIT 1
                );
                IF overlapping IS NULL THEN
                    SELECT * INTO enqueued FROM djbus_enqueue_row(tick.job_row, NULL, true);
                    overlapping :=
                        CASE WHEN enqueued.holder_queue IS NOT NULL THEN enqueued.job_id END;
                END IF;
                IF overlapping IS NULL THEN
                    PERFORM djbus_recurring_record(
                        move.key, tick.at::timestamptz, enqueued.job_id, NULL
                    );
                    results := results || (to_jsonb(enqueued) || jsonb_build_object(
                        'stamp', tick.at, 'queue', tick.job_row -> 'queue'
                    ));
                ELSE
                    PERFORM djbus_recurring_record(
                        move.key, tick.at::timestamptz, NULL, NULL, 'overlap', tick.at::timestamptz,
                        overlapping
                    );
                    results := results || jsonb_build_object('stamp', tick.at, 'skip', 'overlap');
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
            results := ARRAY[jsonb_build_object('fault', move.error)];
        END IF;
        RETURN QUERY
        SELECT move.key, n.* FROM jsonb_to_recordset(to_jsonb(results)) AS n (
            stamp text, job_id bigint, queue text, place bigint, due_in float8, skip text,
            fault text
        );
    END LOOP;
END
$$;
