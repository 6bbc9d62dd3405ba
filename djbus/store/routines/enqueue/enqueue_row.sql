-- `enqueue`, for a routine that was given the job as `JobRow.as_json`. If the job has
-- `on_conflict="raise"` and its unique key is held, that is an error, unless `p_quiet`.
CREATE FUNCTION djbus_enqueue_row(
    p_row jsonb, p_id bigint = NULL, p_quiet boolean = false,
    OUT job_id bigint, OUT enqueued timestamptz, OUT place bigint, OUT due_in float8,
    OUT holder_queue text
) LANGUAGE plpgsql SET search_path = {schema} AS $$
BEGIN
    SELECT e.* INTO job_id, enqueued, place, due_in, holder_queue
    FROM jsonb_to_record(p_row) AS d (
        task text, queue text, priority integer, max_attempts integer, keep float8, overrides text,
        run_after timestamptz, delay float8, payload text, labels text, extras text
    ), djbus_enqueue(
        d.task, d.queue, d.priority, d.max_attempts, d.keep, d.overrides, d.run_after, d.delay,
        d.payload, d.labels, d.extras, p_id
    ) e;
    IF holder_queue IS NOT NULL AND NOT p_quiet
        AND (p_row ->> 'extras')::jsonb ->> 'on_conflict' = 'raise' THEN
        RAISE 'Job % holds its unique key.', job_id;
    END IF;
END
$$;
