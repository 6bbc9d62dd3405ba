-- End dead jobs, waiting jobs or both, as cancelled or discarded. A dead job passes through the
-- live table, unseen by other transactions, so that `finish_jobs` ends it like any other.
-- Gives what `finish_jobs` gives, and which of the jobs had been `dead`.
-- With `p_running`, running jobs are asked to stop, and their ids are given in `asked`.
CREATE FUNCTION djbus_drop_jobs(
    p_outcome text, p_ids bigint[], p_dead boolean, p_waiting boolean, p_running boolean,
    p_by text, p_cause text = NULL, OUT ids bigint[], OUT dead bigint[], OUT freed text[],
    OUT has_followups boolean, OUT asked bigint[]
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    batches bigint[];
BEGIN
    WITH revived AS (
        DELETE FROM djbus_deadjob d WHERE p_dead AND d.id = ANY (p_ids)
        RETURNING d.id, {d.carried}, d.run_at, d.started_at, d.attempts, d.redrives, d.queue,
            d.payload, d.labels, d.limits, d.on_failure, d.watcher
    ), inserted AS (
        INSERT INTO djbus_job (
            id, {carried}, run_at, started_at, attempts, redrives, queue, payload, labels, limits,
            on_failure, watcher, state, crashes
        )
        SELECT r.*, 'scheduled', 0 FROM revived r
    )
    SELECT array_agg(r.id), array_agg(r.batch) FILTER (WHERE r.batch IS NOT NULL)
    INTO dead, batches FROM revived r;
    PERFORM djbus_count_members(batch, 0, 0, -count(*)) FROM unnest(batches) batch GROUP BY batch;

    IF p_running THEN
        -- Lock them all first, or a job that is claimed or handed back meanwhile would be missed.
        PERFORM FROM djbus_job j WHERE j.id = ANY (p_ids) ORDER BY j.id FOR UPDATE;
        WITH marked AS (
            UPDATE djbus_job j SET cancelled_by = coalesce(j.cancelled_by, p_by, '')
            WHERE j.id = ANY (p_ids) AND j.process IS NOT NULL RETURNING j.id
        )
        SELECT array_agg(m.id) INTO asked FROM marked m;
    END IF;

    -- `finish_jobs` skips locked rows, but an operator would rather wait for the answer.
    ids := ARRAY(
        SELECT j.id FROM djbus_job j
        WHERE j.id = ANY (CASE WHEN p_waiting THEN p_ids ELSE dead END) AND j.process IS NULL
        ORDER BY j.id FOR UPDATE
    );
    SELECT e.ids, e.freed, e.has_followups INTO ids, freed, has_followups
    FROM djbus_finish_jobs(p_outcome, ids, NULL, NULL, NULL, NULL, p_by, p_cause) e;
END
$$;
