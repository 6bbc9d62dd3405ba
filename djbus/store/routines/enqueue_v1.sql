-- Insert one job. It touches no shared row, so it makes no other transaction wait.
-- `p_extras` is a JSON object of what few jobs have: see `Draft` in `store/inserts.py`.
-- `due_in` is null for a job that is ready at once, and `place` is null for one that is not.
CREATE FUNCTION djbus_enqueue_v1(
    p_task text, p_queue text, p_priority integer, p_max_attempts integer, p_keep float8,
    p_overrides text, p_run_after timestamptz, p_delay float8, p_payload text, p_labels text,
    p_extras text,
    OUT job_id bigint, OUT enqueued timestamptz, OUT place bigint, OUT due_in float8
) LANGUAGE plpgsql SET search_path = {schema} AS $$
DECLARE
    due timestamptz;
    extras jsonb := p_extras;
BEGIN
    job_id := nextval('djbus_job_id_seq');
    enqueued := clock_timestamp();
    due := greatest(enqueued, p_run_after, enqueued + make_interval(secs => p_delay));
    IF due > enqueued THEN
        due_in := extract(epoch FROM due - enqueued);
    ELSE
        place := djbus_position_v1(p_priority, 3, job_id);
    END IF;
    INSERT INTO djbus_job (
        id, state, position, enqueued_at, run_at, claim, attempts, max_attempts, redrives,
        crashes, priority, task, queue, payload, overrides, labels, keep, watcher, expires_at
    ) VALUES (
        job_id, CASE WHEN place IS NULL THEN 'scheduled' ELSE 'ready' END, place, enqueued, due,
        0, 0, p_max_attempts, 0, 0, p_priority, p_task, p_queue, p_payload, p_overrides,
        p_labels::jsonb, make_interval(secs => p_keep), extras ->> 'watcher',
        djbus_expiry_v1(extras, enqueued)
    );
END
$$;
