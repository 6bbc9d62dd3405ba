-- Store logs, each of which is a `LogRow` of `store/logs.py`. A log only grows, so a write that
-- comes late or twice changes nothing. The first job of a chunk holds the lines for the others.
--
-- This shares a transaction with outcomes and claims, which a log must never hold up. So it gives
-- its error instead of raising it, and hardly waits for a lock.
CREATE FUNCTION djbus_store_logs(p_logs text, OUT error_code text, OUT error_message text)
LANGUAGE plpgsql {pinned} SET lock_timeout = '100ms' AS $$
DECLARE
    gone bigint[];
    long_lived bigint[];
BEGIN
    WITH runs AS MATERIALIZED (
        SELECT r.*, djbus_job_is_kept(r.job_id) AS is_kept FROM (
            SELECT (run.value ->> 0)::bigint AS job_id, (run.value ->> 1)::integer AS claim,
                run.value AS run, log.value AS log, run.ordinality = 1 AS is_holder,
                jsonb_array_length(log.value -> 0) AS jobs
            FROM jsonb_array_elements(p_logs::jsonb) log,
                jsonb_array_elements(log.value -> 0) WITH ORDINALITY run
        ) r
    ), stored AS (
        INSERT INTO djbus_joblog AS l (
            job_id, claim, attempt, redrives, claimed_at, jobs, written, left_out, lines,
            holder, holder_claim
        )
        SELECT r.job_id, r.claim, (r.run ->> 2)::integer, (r.run ->> 3)::integer,
            (r.log ->> 1)::timestamptz, r.jobs,
            CASE WHEN r.is_holder THEN (r.log ->> 2)::bigint ELSE 0 END,
            CASE WHEN r.is_holder THEN (r.log ->> 3)::bigint ELSE 0 END,
            CASE WHEN r.is_holder THEN r.log ->> 4 ELSE '' END,
            CASE WHEN NOT r.is_holder THEN (r.log #>> '{0,0,0}')::bigint END,
            CASE WHEN NOT r.is_holder THEN (r.log #>> '{0,0,1}')::integer END
        FROM runs r WHERE r.is_kept OR (r.is_holder AND r.jobs > 1)
        ON CONFLICT (job_id, claim) DO UPDATE
        SET written = excluded.written, left_out = excluded.left_out, lines = excluded.lines
        WHERE excluded.written > l.written
    )
    SELECT array_agg(r.job_id) FILTER (WHERE NOT r.is_kept),
        array_agg(r.job_id) FILTER (WHERE r.claim > 100)
    INTO gone, long_lived FROM runs r;

    IF gone IS NOT NULL THEN
        PERFORM djbus_delete_logs(gone);
    END IF;
    -- A job may snooze or sleep for ever, so only the logs of its latest 100 runs are kept.
    IF long_lived IS NOT NULL THEN
        DELETE FROM djbus_joblog l WHERE l.id = ANY (ARRAY(
            SELECT old.id FROM unnest(long_lived) n (id), LATERAL (
                SELECT e.id FROM djbus_joblog e WHERE e.job_id = n.id
                ORDER BY e.claim DESC OFFSET 100
            ) old
        )) AND NOT EXISTS (
            SELECT FROM djbus_joblog item
            WHERE item.holder = l.job_id AND item.holder_claim = l.claim OFFSET 0
        );
    END IF;
EXCEPTION WHEN OTHERS THEN
    error_code := SQLSTATE;
    error_message := SQLERRM;
END
$$;
