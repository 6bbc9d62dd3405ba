-- The one way out of the live table: move jobs to `FinishedJob`, or to `DeadJob` if `p_outcome`
-- is 'dead', and leave an `Ending` for each that is watched. Gives the ids that it ended,
-- and their keys, whose waiters the caller must have woken.
--
-- A running job ends only under its current claim number; a waiting one only under none. A row
-- that someone has locked is skipped, so that it holds up no other.
-- `p_ids` is sorted, which lets width_bucket find a job's entry in the arrays beside it.
-- `p_started` and `p_finished` are microseconds since the claim, so no host's clock is involved.
-- `p_notes` maps an id to its result, or for a dead job to [cause, error class, message].
CREATE FUNCTION djbus_end_v1(
    p_outcome text, p_ids bigint[], p_claims integer[], p_started bigint[], p_finished bigint[],
    p_notes jsonb, p_by text = NULL, p_cause text = NULL, OUT ids bigint[], OUT freed text[]
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    limited jsonb[];
    -- A row that is locked stays where it is, so it need not be looked up again.
    addresses tid[];
BEGIN
    SELECT coalesce(array_agg(l.id), '{}'), array_agg(l.ctid),
        array_agg(l.limits) FILTER (WHERE l.limits IS NOT NULL)
    INTO ids, addresses, limited FROM (
        SELECT j.id, j.ctid, j.limits FROM djbus_job j
        WHERE j.id = ANY (p_ids) AND p_claims[width_bucket(j.id, p_ids)]
            IS NOT DISTINCT FROM CASE WHEN j.process IS NOT NULL THEN j.claim END
        FOR UPDATE SKIP LOCKED
    ) l;
    IF limited IS NOT NULL THEN
        freed := ARRAY(SELECT DISTINCT unnest(djbus_keys_v1(one)) FROM unnest(limited) one);
    END IF;

    WITH gone AS (
        DELETE FROM djbus_job j WHERE j.ctid = ANY (addresses)
        RETURNING j.*,
            j.attempts + (j.process IS NOT NULL)::integer AS attempts_made,
            j.claimed_at + p_started[width_bucket(j.id, p_ids)] * interval '1 us' AS began,
            coalesce(
                j.claimed_at + p_finished[width_bucket(j.id, p_ids)] * interval '1 us', moment
            ) AS ended,
            p_notes -> j.id::text AS note
    ), tallied AS (
        INSERT INTO djbus_tally (
            at, queue, task, outcome, jobs, run_bucket, wait_bucket, run_seconds, longest_run
        )
        SELECT moment, queue, task, p_outcome, count(*), djbus_bucket_v1(ran),
            djbus_bucket_v1(waited), sum(ran), max(ran)
        FROM (
            SELECT queue, task, date_part('epoch', ended - began) AS ran,
                date_part('epoch', began - run_at) AS waited
            FROM gone
        ) timed
        GROUP BY queue, task, djbus_bucket_v1(ran), djbus_bucket_v1(waited)
    ), watched AS (
        INSERT INTO djbus_ending (watcher, job_id, outcome, started_at, finished_at)
        SELECT watcher, id, p_outcome, began, ended FROM gone WHERE watcher IS NOT NULL
    ), dead AS (
        INSERT INTO djbus_deadjob (
            id, enqueued_at, run_at, started_at, last_started_at, finished_at, claim, attempts,
            max_attempts, redrives, priority, task, queue, payload, overrides, labels, keep,
            process, cause, error_class, message, watcher, limits, order_key, event
        )
        SELECT id, enqueued_at, run_at, coalesce(started_at, began), began, ended, claim,
            attempts_made, max_attempts, redrives, priority, task, queue, payload, overrides,
            labels, keep, process, note ->> 0, note ->> 1, note ->> 2, watcher, limits,
            CASE WHEN NOT limits ? 'skip' THEN order_key END, event
        FROM gone WHERE p_outcome = 'dead'
    ), finished AS (
        INSERT INTO djbus_finishedjob (
            id, enqueued_at, run_at, started_at, last_started_at, finished_at, claim, attempts,
            max_attempts, redrives, priority, task, queue, payload, overrides, labels, keep,
            process, outcome, result, ended_by, keep_until, limits, cause, event
        )
        SELECT id, enqueued_at, run_at, coalesce(started_at, began), began, ended, claim,
            attempts_made, max_attempts, redrives, priority, task, queue, payload, overrides,
            labels, keep, process, p_outcome, note #>> '{}', p_by,
            ended + nullif(keep, interval '0'), limits, p_cause, event
        FROM gone
        WHERE p_outcome <> 'dead'
            AND (p_outcome <> 'succeeded' OR keep IS DISTINCT FROM interval '0')
    )
    DELETE FROM djbus_failedevent f WHERE f.job_id = ANY (ARRAY(
        SELECT id FROM gone WHERE p_outcome = 'succeeded' AND keep = interval '0' AND claim > 1
    ));
END
$$;
