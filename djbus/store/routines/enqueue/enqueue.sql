-- Insert one job. Unless it has a unique key it touches no shared row, so it makes no other
-- transaction wait. `p_extras` is a JSON object of what few jobs have: see `store/rows.py`.
-- `due_in` is null for a job that is ready at once, and `place` is null for one that is not.
-- If another job holds the unique key, `holder_queue` is set and the result describes that job.
--
-- For speed, `enqueue_many` and `enqueue_and_notify` have INSERTs of their own. A column that new
-- jobs must set goes into all three.
CREATE FUNCTION djbus_enqueue(
    p_task text, p_queue text, p_priority integer, p_max_attempts integer, p_keep float8,
    p_overrides text, p_run_after timestamptz, p_delay float8, p_payload text, p_labels text,
    p_extras text, p_id bigint = NULL, p_event bigint = NULL,
    OUT job_id bigint, OUT enqueued timestamptz, OUT place bigint, OUT due_in float8,
    OUT holder_queue text
) LANGUAGE plpgsql SET search_path = {schema} AS $$
DECLARE
    due timestamptz;
    extras jsonb := p_extras;
    job djbus_job;
    holder record;
    is_duplicate boolean;
BEGIN
    IF p_id IS NULL AND djbus_is_young('djbus_job_id_seq') THEN
        PERFORM djbus_restore_sequence('djbus_job');
    END IF;
    job_id := coalesce(p_id, nextval('djbus_job_id_seq'));
    enqueued := clock_timestamp();
    due := greatest(enqueued, p_run_after, enqueued + make_interval(secs => p_delay));
    IF due > enqueued THEN
        due_in := extract(epoch FROM due - enqueued);
    ELSE
        place := djbus_queue_position(p_priority, 3, job_id, extras -> 'limits');
    END IF;

    job.id := job_id;
    job.state := CASE WHEN place IS NULL THEN 'scheduled' ELSE 'ready' END;
    job.position := place;
    job.enqueued_at := enqueued;
    job.run_at := due;
    job.claim := 0;
    job.attempts := 0;
    job.redrives := 0;
    job.crashes := 0;
    job.max_attempts := p_max_attempts;
    job.priority := p_priority;
    job.task := p_task;
    job.queue := p_queue;
    job.payload := p_payload;
    job.event := p_event;
    job.overrides := p_overrides;
    job.labels := p_labels::jsonb;
    job.keep := make_interval(secs => p_keep);
    IF extras IS NOT NULL THEN
        job.facts := extras -> 'facts';
        job.watcher := extras ->> 'watcher';
        job.expires_at := djbus_expiry_time(extras, enqueued);
        job.limits := extras -> 'limits';
        job.order_key := job.limits ->> 'order';
        job.unique_key := job.limits ->> 'unique';
        job.on_failure := extras -> 'on_failure';
        job.batch := extras ->> 'batch';
        job.dependencies := jsonb_array_length(extras -> 'after');
        IF extras ? 'blocked' THEN
            job.state := 'blocked';
            job.waits_on := 'after:';
            job.position := 0;
            place := NULL;
            due_in := NULL;
        END IF;
    END IF;
    IF job.unique_key IS NULL THEN
        INSERT INTO djbus_job ({job_columns}) VALUES ({job.job_columns});
    ELSE
        holder := djbus_enqueue_unique(job, extras ->> 'on_conflict');
        IF holder IS DISTINCT FROM NULL THEN
            place := NULL;
            due_in := NULL;
            -- The job is new if it was inserted as the successor of a running holder.
            is_duplicate := holder.id <> job.id;
        END IF;
        IF is_duplicate THEN
            job_id := holder.id;
            holder_queue := holder.queue;
            place := CASE WHEN holder.state = 'ready' THEN holder.position END;
            due_in := CASE WHEN holder.state IN ('scheduled', 'retrying')
                THEN greatest(extract(epoch FROM holder.run_at - enqueued), 0) END;
            RETURN;
        END IF;
    END IF;

    IF extras IS NULL THEN
        RETURN;
    END IF;
    IF job.batch IS NOT NULL THEN
        PERFORM djbus_count_members(job.batch, 1);
    END IF;
    IF job.dependencies IS NOT NULL THEN
        INSERT INTO djbus_dependency (job_id, rank, needs)
        SELECT job.id, a.number - 1, a.needs::bigint
        FROM jsonb_array_elements(extras -> 'after') WITH ORDINALITY a (needs, number);
    END IF;
END
$$;
