-- For `djbus.testing.advance`: move every job's times back, as if that long had passed.
CREATE FUNCTION djbus_shift_time(p_seconds float8) RETURNS void
LANGUAGE plpgsql SET search_path = {schema} AS $$
DECLARE
    passed interval := make_interval(secs => p_seconds);
BEGIN
    UPDATE djbus_job SET
        enqueued_at = enqueued_at - passed, run_at = run_at - passed,
        started_at = started_at - passed, claimed_at = claimed_at - passed,
        unknown_since = unknown_since - passed, expires_at = expires_at - passed;
    UPDATE djbus_finishedjob SET
        enqueued_at = enqueued_at - passed, run_at = run_at - passed,
        started_at = started_at - passed, last_started_at = last_started_at - passed,
        finished_at = finished_at - passed, keep_until = keep_until - passed;
    UPDATE djbus_deadjob SET
        enqueued_at = enqueued_at - passed, run_at = run_at - passed,
        started_at = started_at - passed, last_started_at = last_started_at - passed,
        finished_at = finished_at - passed;
    UPDATE djbus_failedevent SET started_at = started_at - passed, failed_at = failed_at - passed;
    UPDATE djbus_joblog SET claimed_at = claimed_at - passed;
    UPDATE djbus_queue SET paused_at = paused_at - passed, paused_until = paused_until - passed;
    UPDATE djbus_taskpause SET paused_at = paused_at - passed, paused_until = paused_until - passed;
    UPDATE djbus_fairkey SET paused_at = paused_at - passed, paused_until = paused_until - passed;
    UPDATE djbus_lock l SET wake_at = l.wake_at - passed, starts = (
        SELECT jsonb_agg(jsonb_build_array(
            (e.value -> 0)::float8 - p_seconds, (e.value -> 1)::float8 - p_seconds, e.value -> 2
        )) FROM jsonb_array_elements(l.starts) e
    );
    UPDATE djbus_publishedevent
    SET published_at = published_at - passed, kept_from = kept_from - passed,
        due_at = due_at - passed;
    UPDATE djbus_step SET
        started_at = started_at - passed, finished_at = finished_at - passed, until = until - passed;
    UPDATE djbus_batch SET
        created_at = created_at - passed, finished_at = finished_at - passed,
        cancelled_at = cancelled_at - passed, marks = '[]';
    UPDATE djbus_streammessage SET due_at = due_at - passed, placed_at = placed_at - passed;
    UPDATE djbus_storedvalue SET stored_at = stored_at - passed, kept_from = kept_from - passed;
    UPDATE djbus_breaker SET opened_at = opened_at - passed, open_until = open_until - passed;
    UPDATE djbus_declaration SET omitted_since = omitted_since - passed;
    UPDATE djbus_deploytask SET retry_at = retry_at - passed;
    -- Ticks fall on times of day, so an entry's clock goes forward and its cursor stays.
    UPDATE djbus_recurringtask SET due_at = due_at - passed, ahead = ahead + passed;
END
$$;
