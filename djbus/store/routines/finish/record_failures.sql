-- Store every outcome of a claim other than success: record the error if there is one, then put the
-- job back to wait, or end it. Like `finish_jobs`, it is fenced and skips locked rows.
-- Gives the jobs that it wrote, with where or when each can be claimed again, and its keys.
--
-- A job that was asked to stop ends as cancelled, whatever else happened to it.
--
-- `p_ids` is sorted, and `p_failures` holds an object for each id. A job that is ready again at
-- once goes to a lane ahead of the jobs that have never been claimed. So it keeps its turn, and
-- does not land behind the position that workers have already scanned to.
--
-- A job that goes back may have `changes`: its new queue, priority, max_attempts, payload, labels,
-- facts, limits and expiry. It keeps its unique and ordered keys, since it holds those.
--
-- `p_unstarted` may name the jobs that only go back from a worker's reserve: see `hand_back`.
CREATE FUNCTION djbus_record_failures(
    p_ids bigint[], p_claims integer[], p_failures jsonb, p_revision text,
    p_unstarted bigint[] = NULL
) RETURNS TABLE (
    job_id bigint, name text, place bigint, due_in float8, freed text[], has_followups boolean,
    cancelled boolean
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    job record;
    failure record;
    began timestamptz;
    dead_ids bigint[];
    dead_claims integer[];
    dead_started bigint[];
    dead_finished bigint[];
    dead_details jsonb[];
    dead_shared_by integer[];
BEGIN
    IF p_unstarted IS NOT NULL THEN
        RETURN QUERY SELECT h.job_id, h.name, h.place, NULL::float8, h.freed, false, false
        FROM djbus_hand_back(p_unstarted, p_ids, p_claims) h;
    END IF;
    FOR job IN
        SELECT j.id, j.claim, j.claimed_at, j.attempts, j.redrives, j.crashes, j.task, j.queue,
            j.process, j.run_at, j.limits, j.cancelled_by, width_bucket(j.id, p_ids) AS entry,
            j.batch IS NOT NULL OR j.on_failure IS NOT NULL
                -- A tab in its unique key shows that it has a successor.
                OR strpos(concat(j.unique_key), E'\t') > 0 AS has_followups
        FROM djbus_job j
        WHERE j.id = ANY (p_ids) AND j.process IS NOT NULL
            AND j.claim = p_claims[width_bucket(j.id, p_ids)]
        ORDER BY j.id FOR UPDATE SKIP LOCKED
    LOOP
        SELECT * INTO failure FROM jsonb_to_record(p_failures -> (job.entry - 1)) AS r (
            kind text, delay float8, started bigint, finished bigint, death text,
            error_class text, message text, traceback text, revision text, step integer,
            chunk_most integer, shared_by integer, changes jsonb
        );
        job_id := job.id;
        name := job.queue;
        place := NULL;
        cancelled := job.cancelled_by IS NOT NULL OR failure.kind = 'cancelled';
        freed := djbus_wait_keys(job.limits);
        has_followups := false;
        due_in := nullif(failure.delay, 0);
        began := job.claimed_at + failure.started * interval '1 us';

        -- A job that is put off again and again for one error has that error on record once.
        IF failure.error_class IS NOT NULL AND (
            failure.kind NOT IN ('unstarted', 'unknown_task') OR failure.message IS DISTINCT FROM (
                SELECT f.message FROM djbus_failedevent f
                WHERE f.job_id = job.id ORDER BY f.claim DESC LIMIT 1
            )
        ) THEN
            INSERT INTO djbus_failedevent (
                job_id, claim, attempt, spent, redrives, started_at, failed_at, task, queue,
                error_class, message, traceback, process, revision
            ) VALUES (
                job.id, job.claim, job.attempts + 1,
                failure.kind IN ('failed', 'dead', 'discarded'),
                job.redrives, coalesce(began, moment),
                coalesce(job.claimed_at + failure.finished * interval '1 us', moment), job.task,
                job.queue, failure.error_class, failure.message, failure.traceback, job.process,
                coalesce(failure.revision, p_revision)
            );
        END IF;

        IF failure.kind IN ('failed', 'crashed') AND NOT cancelled THEN
            INSERT INTO djbus_tally (
                at, queue, task, outcome, jobs, run_bucket, wait_bucket, run_seconds, longest_run,
                revision, is_retry
            )
            SELECT moment, job.queue, job.task, 'failed', 1, djbus_histogram_bucket(t.ran),
                djbus_histogram_bucket(date_part('epoch', began - job.run_at)), t.ran, t.ran,
                coalesce(failure.revision, p_revision), job.attempts + job.crashes > 0
            FROM (
                SELECT (failure.finished - failure.started) / 1e6::float8
                    / coalesce(failure.shared_by, 1) AS ran
            ) t;
        END IF;

        IF cancelled THEN
            due_in := NULL;
            SELECT coalesce(f.freed, '{}'), f.has_followups INTO freed, has_followups
            FROM djbus_finish_jobs(
                'cancelled', ARRAY[job.id], ARRAY[job.claim], ARRAY[failure.started],
                ARRAY[failure.finished], NULL, nullif(job.cancelled_by, ''), NULL,
                ARRAY[coalesce(failure.shared_by, 1)]
            ) f;
        ELSIF failure.kind = 'discarded' THEN
            SELECT coalesce(f.freed, '{}'), f.has_followups INTO freed, has_followups
            FROM djbus_finish_jobs(
                'discarded', ARRAY[job.id], ARRAY[job.claim], ARRAY[failure.started],
                ARRAY[failure.finished], jsonb_build_object(
                    job.id, ARRAY['discard_on', failure.error_class, failure.message]
                ), NULL, 'discard_on', ARRAY[coalesce(failure.shared_by, 1)]
            ) f;
        ELSIF failure.kind = 'suspended' THEN
            SELECT s.* INTO place, due_in, has_followups
            FROM djbus_suspend_job(job.id, failure.step, failure.delay, began) s;
        ELSIF failure.kind = 'dead' THEN
            has_followups := job.has_followups;
            dead_ids := dead_ids || job.id;
            dead_claims := dead_claims || job.claim;
            dead_started := dead_started || failure.started;
            dead_finished := dead_finished || failure.finished;
            dead_shared_by := dead_shared_by || coalesce(failure.shared_by, 1);
            dead_details := dead_details || jsonb_build_array(
                failure.death, failure.error_class, failure.message,
                coalesce(failure.revision, p_revision)
            );
        ELSE
            IF failure.changes IS NOT NULL THEN
                UPDATE djbus_job j SET
                    queue = c.queue, priority = c.priority, max_attempts = c.max_attempts,
                    payload = c.payload, labels = c.labels,
                    facts = coalesce(j.facts, '{}') || c.facts,
                    limits = nullif(
                        (coalesce(j.limits, '{}') - 'once')
                            || (coalesce(c.limits, '{}') - '{unique,until_started,order}'::text[]),
                        '{}'
                    )
                FROM jsonb_to_record(failure.changes) AS c (
                    queue text, priority integer, max_attempts integer, payload text, labels jsonb,
                    facts jsonb, limits jsonb
                )
                WHERE j.id = job.id RETURNING j.queue INTO name;
            END IF;
            job.crashes := CASE WHEN failure.kind = 'crashed' THEN job.crashes + 1
                WHEN failure.kind IN ('failed', 'snoozed') THEN 0 ELSE job.crashes END;
            UPDATE djbus_job j SET
                state = CASE WHEN due_in IS NULL THEN 'ready'
                    WHEN failure.kind = 'failed' THEN 'retrying' ELSE 'scheduled' END,
                position = CASE WHEN due_in IS NULL THEN djbus_queue_position(
                    j.priority,
                    CASE WHEN job.crashes > 0 THEN 0
                        WHEN failure.chunk_most IS NOT NULL THEN 2
                        WHEN failure.kind = 'unstarted' AND (j.limits ? 'fair') IS NOT TRUE THEN 1
                        WHEN failure.kind = 'failed' THEN 2 ELSE 3 END,
                    CASE WHEN job.crashes = 0 AND failure.kind = 'unstarted'
                            AND failure.chunk_most IS NULL
                        THEN j.position & ((1::bigint << 51) - 1)
                        ELSE nextval('djbus_job_id_seq') END,
                    j.limits
                ) END,
                run_at = CASE WHEN failure.kind = 'unstarted' AND due_in IS NULL THEN j.run_at
                    ELSE moment + make_interval(secs => failure.delay) END,
                process = NULL,
                claimed_at = NULL,
                slot_key = NULL,
                slot = NULL,
                crashes = job.crashes,
                limits = CASE WHEN failure.chunk_most IS NULL THEN j.limits ELSE
                    coalesce(j.limits, '{}') || jsonb_build_object('chunk_most', failure.chunk_most)
                END,
                attempts = j.attempts + (failure.kind = 'failed')::integer,
                started_at = coalesce(j.started_at, began),
                expires_at = CASE WHEN began IS NULL THEN j.expires_at
                    ELSE (failure.changes ->> 'expires_at')::timestamptz END,
                cause = CASE WHEN failure.kind IN ('snoozed', 'unknown_task') THEN failure.kind
                    WHEN failure.kind = 'unstarted' AND failure.error_class IS NOT NULL
                        AND failure.chunk_most IS NULL THEN 'outage' END,
                unknown_since = CASE failure.kind
                    WHEN 'unknown_task' THEN coalesce(j.unknown_since, moment)
                    WHEN 'unstarted' THEN j.unknown_since END
            WHERE j.id = job.id
            RETURNING j.position INTO place;
        END IF;
        RETURN NEXT;
    END LOOP;

    IF dead_ids IS NOT NULL THEN
        PERFORM djbus_finish_jobs(
            'dead', dead_ids, dead_claims, dead_started, dead_finished,
            (SELECT jsonb_object_agg(id, detail) FROM unnest(dead_ids, dead_details) d (id, detail)),
            NULL, NULL, dead_shared_by
        );
    END IF;
END
$$;
