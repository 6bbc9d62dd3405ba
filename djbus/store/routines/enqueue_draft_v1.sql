-- `enqueue`, for a routine that was given the job as `Draft.as_json`.
CREATE FUNCTION djbus_enqueue_draft_v1(
    p_draft jsonb,
    OUT job_id bigint, OUT enqueued timestamptz, OUT place bigint, OUT due_in float8
) LANGUAGE plpgsql SET search_path = {schema} AS $$
BEGIN
    SELECT e.* INTO job_id, enqueued, place, due_in
    FROM jsonb_to_record(p_draft) AS d (
        task text, queue text, priority integer, max_attempts integer, keep float8, overrides text,
        run_after timestamptz, delay float8, payload text, labels text, extras text
    ), djbus_enqueue_v1(
        d.task, d.queue, d.priority, d.max_attempts, d.keep, d.overrides, d.run_after, d.delay,
        d.payload, d.labels, d.extras
    ) e;
END
$$;
