-- The one way out of the live table: move jobs to `FinishedJob`, or to `DeadJob` if `p_outcome` is
-- 'dead', and write an `Ending` for each job that has a watcher. Gives the ids that it ended, and
-- their keys, whose waiters the caller must see woken. `has_followups` says that they have left
-- work for `run_followups`.
--
-- A running job ends only under its current claim number, and a waiting job only under none. A row
-- that is locked is skipped, so that it holds up no other.
-- `p_ids` is sorted, which lets `width_bucket` find a job's entry in the other arrays.
-- `p_started` and `p_finished` are microseconds since the claim, so no host's clock is involved.
-- `p_details` maps an id to its result, or if an error ended it to [cause, class, message].
-- `p_shared_by` says how many items of a chunk share each job's run time.
-- `p_revision` is that of the code that ran the jobs. A dead job has its own, after its message.
CREATE FUNCTION djbus_finish_jobs(
    p_outcome text, p_ids bigint[], p_claims integer[], p_started bigint[], p_finished bigint[],
    p_details jsonb, p_by text = NULL, p_cause text = NULL, p_shared_by integer[] = NULL,
    p_revision text = NULL, OUT ids bigint[], OUT freed text[], OUT has_followups boolean
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    limited jsonb[];
    -- A row that is locked stays where it is, so it need not be looked up again.
    addresses tid[];
    -- These guard the statements for features that few jobs use, so that the rest skip them.
    has_watchers boolean;
    leaves_no_record bigint[];
    has_members boolean;
    has_handlers boolean;
    may_be_needed boolean;
    has_unkept boolean;
    has_mail boolean;
    -- The ended jobs that have dependants.
    needed bigint[];
BEGIN
    has_followups := false;
    SELECT coalesce(array_agg(l.id), '{}'), array_agg(l.ctid),
        array_agg(l.limits) FILTER (WHERE djbus_has_limits(l.limits) OR l.limits ? 'unique'),
        bool_or(l.watcher IS NOT NULL),
        array_agg(l.id) FILTER (WHERE l.keep = interval '0' AND (
            l.claim > 1 OR l.redrives > 0 OR l.process IS NULL OR l.dependencies IS NOT NULL
        )),
        count(l.batch) > 0, count(l.on_failure) > 0 AND p_outcome <> 'succeeded',
        bool_or(l.keep = interval '0'), bool_or(l.task = 'djbus.contrib.mail.tasks.deliver')
    INTO ids, addresses, limited, has_watchers, leaves_no_record, has_members, has_handlers,
        has_unkept, has_mail
    FROM (
        SELECT j.id, j.ctid, j.limits, j.watcher, j.keep, j.claim, j.dependencies, j.batch,
            j.on_failure, j.redrives, j.process, j.task
        FROM djbus_job j
        WHERE j.id = ANY (p_ids) AND p_claims[width_bucket(j.id, p_ids)]
            IS NOT DISTINCT FROM CASE WHEN j.process IS NOT NULL THEN j.claim END
        FOR UPDATE SKIP LOCKED
    ) l;
    IF cardinality(limited) = 1 THEN
        freed := djbus_wait_keys(limited[1]);
    ELSIF limited IS NOT NULL THEN
        freed := ARRAY(SELECT DISTINCT unnest(djbus_wait_keys(limits)) FROM unnest(limited) limits);
    END IF;

    -- This comes after the lock, so either it sees a new dependant or `release_dependants` sees
    -- the lock.
    may_be_needed := p_outcome <> 'dead' AND EXISTS (
        SELECT FROM djbus_dependency d WHERE d.needs BETWEEN p_ids[1] AND p_ids[cardinality(p_ids)]
    );
    IF may_be_needed AND cardinality(p_ids) = 1 AND ids = p_ids AND p_outcome = 'succeeded'
        AND NOT has_members
    THEN
        -- A shortcut for one link of a chain, of which `may_be_needed` is exact.
        INSERT INTO djbus_followup (job_id) VALUES (ids[1]);
        needed := ids;
        has_followups := true;
    ELSIF has_members OR has_handlers OR may_be_needed THEN
        SELECT w.* INTO needed, has_followups FROM djbus_write_followups(
            p_outcome, ids, addresses, p_details, p_cause, has_members, has_handlers, may_be_needed
        ) w;
    END IF;

    IF p_outcome = 'dead' AND limited IS NOT NULL THEN
        -- A dead job holds up its dependants, but not its successor.
        INSERT INTO djbus_followup (job_id)
        SELECT n.id FROM unnest(ids) n (id) WHERE EXISTS (
            SELECT FROM djbus_job j WHERE j.waits_on = 'after:' || n.id AND j.dependencies = 0
            OFFSET 0
        );
        has_followups := has_followups OR FOUND;
    END IF;
    IF p_outcome = 'dead' OR has_watchers THEN
        WITH ending AS (
            SELECT {j.job_columns},
                djbus_time_since_claim(j.claimed_at, j.id, p_ids, p_started) AS began,
                coalesce(djbus_time_since_claim(j.claimed_at, j.id, p_ids, p_finished), moment)
                    AS ended,
                p_details -> j.id::text AS detail
            FROM djbus_job j WHERE j.ctid = ANY (addresses)
        ), watched AS (
            INSERT INTO djbus_ending (watcher, job_id, outcome, started_at, finished_at)
            -- A job with steps began at the first of them, not at its last stretch of running.
            SELECT watcher, id, p_outcome, least(began, (
                SELECT s.started_at FROM djbus_step s WHERE s.job_id = ending.id
                ORDER BY s.number LIMIT 1
            )), ended FROM ending WHERE watcher IS NOT NULL
        )
        INSERT INTO djbus_deadjob (
            id, {carried}, run_at, started_at, last_started_at, finished_at, attempts, redrives,
            queue, payload, labels, limits, process, on_failure, cause, error_class, message,
            watcher, order_key, fingerprint
        )
        SELECT id, {carried}, run_at, coalesce(started_at, began), began, ended,
            attempts + (process IS NOT NULL)::integer, redrives, queue, payload, labels, limits,
            process, on_failure || '{"fired": true}', detail ->> 0, detail ->> 1, detail ->> 2,
            watcher, CASE WHEN NOT limits ? 'skip' THEN order_key END,
            djbus_message_fingerprint(detail ->> 2)
        FROM ending WHERE p_outcome = 'dead';
    END IF;
    IF p_outcome NOT IN ('succeeded', 'dead') THEN
        has_followups := djbus_abandon_steps(ids) OR has_followups;
    ELSIF p_outcome = 'succeeded' AND has_unkept THEN
        IF EXISTS (
            SELECT FROM djbus_step s WHERE s.job_id BETWEEN p_ids[1] AND p_ids[cardinality(p_ids)]
        ) THEN
            PERFORM djbus_delete_steps(ARRAY(
                SELECT j.id FROM djbus_job j WHERE j.ctid = ANY (addresses) AND j.keep = interval '0'
            ));
        END IF;
    END IF;
    IF has_mail AND p_outcome <> 'dead' THEN
        DELETE FROM djbus_queuedmail m WHERE m.job_id = ANY (ids);
    END IF;
    IF p_outcome = 'succeeded' AND leaves_no_record IS NOT NULL THEN
        leaves_no_record := ARRAY(SELECT unnest(leaves_no_record) EXCEPT SELECT unnest(needed));
        DELETE FROM djbus_failedevent f WHERE f.job_id = ANY (leaves_no_record);
        DELETE FROM djbus_dependency d WHERE d.job_id = ANY (leaves_no_record);
    END IF;

    WITH gone AS (
        DELETE FROM djbus_job j WHERE j.ctid = ANY (addresses)
        RETURNING j.run_at, djbus_time_since_claim(j.claimed_at, j.id, p_ids, p_started) AS began,
            coalesce(djbus_time_since_claim(j.claimed_at, j.id, p_ids, p_finished), moment) AS ended,
            j.queue, j.id, {j.carried}, j.started_at, j.attempts, j.redrives, j.payload, j.labels,
            j.limits, j.process, j.on_failure, j.crashes
    ), tallied AS (
        INSERT INTO djbus_tally (
            at, queue, task, outcome, jobs, run_bucket, wait_bucket, run_seconds, longest_run,
            revision, is_retry
        )
        SELECT moment, queue, task, p_outcome, count(*), djbus_histogram_bucket(ran),
            djbus_histogram_bucket(waited), sum(ran), max(ran), revision, is_retry
        FROM (
            SELECT queue, task, date_part('epoch', ended - began) / CASE WHEN p_shared_by IS NULL
                    THEN 1 ELSE p_shared_by[width_bucket(id, p_ids)] END AS ran,
                date_part('epoch', began - run_at) AS waited,
                attempts + crashes > 0 AS is_retry,
                CASE WHEN p_outcome = 'dead' THEN p_details -> id::text ->> 3 ELSE p_revision END
                    AS revision
            FROM gone OFFSET 0
        ) timed
        GROUP BY queue, task, revision, is_retry,
            djbus_histogram_bucket(ran), djbus_histogram_bucket(waited)
    )
    INSERT INTO djbus_finishedjob (
        id, {carried}, run_at, started_at, last_started_at, finished_at, attempts, redrives, queue,
        payload, labels, limits, process, on_failure, outcome, result, ended_by, cause, keep_until
    )
    SELECT id, {carried}, run_at, coalesce(started_at, began), began, ended,
        attempts + (process IS NOT NULL)::integer, redrives, queue, payload, labels, limits,
        process, on_failure, p_outcome,
        CASE WHEN p_details IS NOT NULL AND p_cause IS NULL THEN p_details ->> id::text END,
        p_by, p_cause,
        ended + CASE WHEN p_outcome = 'succeeded' THEN keep ELSE nullif(keep, interval '0') END
    FROM gone
    WHERE p_outcome <> 'dead'
        AND (p_outcome <> 'succeeded' OR keep IS DISTINCT FROM interval '0' OR id = ANY (needed));

    -- An atomic task's older snapshot could not delete a log that its worker has since added to.
    IF has_unkept AND current_setting('transaction_isolation') = 'read committed' THEN
        IF EXISTS (
            SELECT FROM djbus_joblog l WHERE l.job_id BETWEEN p_ids[1] AND p_ids[cardinality(p_ids)]
        ) THEN
            PERFORM djbus_delete_logs(ids);
        END IF;
    END IF;
END
$$;
