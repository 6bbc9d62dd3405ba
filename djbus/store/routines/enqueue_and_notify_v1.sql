-- For a caller in autocommit: insert one job, commit, and notify, all in one round trip.
-- `p_held` is an earlier notification that was held back. The payload is that of `Hints.encode`.
-- A procedure that commits can have no SET clause, so it names the schema itself.
CREATE PROCEDURE djbus_enqueue_and_notify_v1(
    p_task text, p_queue text, p_priority integer, p_max_attempts integer, p_keep float8,
    p_overrides text, p_run_after timestamptz, p_delay float8, p_payload text, p_labels text,
    p_extras text, p_held text,
    INOUT job_id bigint = NULL, INOUT enqueued timestamptz = NULL, INOUT place bigint = NULL,
    INOUT due_in float8 = NULL
) LANGUAGE plpgsql AS $$
DECLARE
    job record := {schema}.djbus_enqueue_v1(
        p_task, p_queue, p_priority, p_max_attempts, p_keep, p_overrides, p_run_after, p_delay,
        p_payload, p_labels, p_extras
    );
    sent text;
BEGIN
    job_id := job.job_id;
    enqueued := job.enqueued;
    place := job.place;
    due_in := job.due_in;
    COMMIT;
    -- A full notification queue raises an error, which must not befall a job that is committed.
    IF pg_notification_queue_usage() < 0.9 THEN
        sent := pg_notify('djbus', CASE
            WHEN place IS NULL THEN '[[],' || due_in || ',false]'
            ELSE '[[[' || to_json(p_queue) || ',' || place || ']],null,false]' END);
        IF p_held IS NOT NULL THEN
            sent := pg_notify('djbus', p_held);
        END IF;
    END IF;
END
$$;
