-- End dead jobs, waiting jobs or both, as cancelled or discarded. A dead job passes through the
-- live table, unseen by other transactions, so that it too leaves by the one way out.
-- Gives what `end` gives, and which of the jobs had been dead. With `p_running`, the
-- running ones are `asked` to stop.
CREATE FUNCTION djbus_drop_v1(
    p_outcome text, p_ids bigint[], p_dead boolean, p_waiting boolean, p_running boolean,
    p_by text, OUT ids bigint[], OUT dead bigint[], OUT freed text[], OUT asked bigint[]
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    batches bigint[];
BEGIN
    WITH revived AS (
        DELETE FROM djbus_deadjob d WHERE p_dead AND d.id = ANY (p_ids) RETURNING d.*
    ), inserted AS (
        INSERT INTO djbus_job (
            id, state, enqueued_at, run_at, started_at, claim, attempts, max_attempts, redrives,
            crashes, priority, task, queue, payload, overrides, labels, keep, watcher, limits, event,
            batch, dependencies, on_failure
        )
        SELECT r.id, 'scheduled', r.enqueued_at, r.run_at, r.started_at, r.claim, r.attempts,
            r.max_attempts, r.redrives, 0, r.priority, r.task, r.queue, r.payload, r.overrides,
            r.labels, r.keep, r.watcher, r.limits, r.event, r.batch, r.dependencies, r.on_failure
        FROM revived r
    )
    SELECT array_agg(r.id), array_agg(r.batch) FILTER (WHERE r.batch IS NOT NULL)
    INTO dead, batches FROM revived r;
    PERFORM djbus_count_members_v1(batch, 0, 0, -count(*)) FROM unnest(batches) batch GROUP BY batch;

    IF p_running THEN
        -- All at once, so that no job slips between running and waiting.
        PERFORM FROM djbus_job j WHERE j.id = ANY (p_ids) ORDER BY j.id FOR UPDATE;
        WITH marked AS (
            UPDATE djbus_job j SET cancelled_by = coalesce(j.cancelled_by, p_by, '')
            WHERE j.id = ANY (p_ids) AND j.process IS NOT NULL RETURNING j.id
        )
        SELECT array_agg(m.id) INTO asked FROM marked m;
    END IF;

    -- `end` skips locked rows, but an operator would rather wait for the answer.
    ids := ARRAY(
        SELECT j.id FROM djbus_job j
        WHERE j.id = ANY (CASE WHEN p_waiting THEN p_ids ELSE dead END) AND j.process IS NULL
        ORDER BY j.id FOR UPDATE
    );
    SELECT e.* INTO ids, freed FROM djbus_end_v1(p_outcome, ids, NULL, NULL, NULL, NULL, p_by) e;
END
$$;
