-- End a new delivery as dead, because its subscriber's key or label templates do not fit the event.
CREATE FUNCTION djbus_fail_undeliverable(p_id bigint, p_message text) RETURNS void
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    class text := 'djbus.exceptions.PayloadError';
BEGIN
    INSERT INTO djbus_failedevent (
        job_id, claim, attempt, spent, redrives, started_at, failed_at, task, queue, error_class,
        message, traceback, process, revision
    )
    SELECT j.id, 0, 0, false, 0, j.enqueued_at, j.enqueued_at, j.task, j.queue, class, p_message,
        class || ': ' || p_message || E'\n', '', ''
    FROM djbus_job j WHERE j.id = p_id;
    PERFORM djbus_finish_jobs(
        'dead', ARRAY[p_id], NULL, NULL, NULL,
        jsonb_build_object(p_id, jsonb_build_array('unfit_event', class, p_message))
    );
END
$$;
