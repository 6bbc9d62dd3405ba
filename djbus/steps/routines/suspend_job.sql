-- For `record_failures`, which has locked the job: give up its thread and its slot at the step
-- `p_step`, spending no attempt. At an `each` or at no step, it goes on after `p_delay` seconds.
--
--     sleep    It is scheduled for the end of the sleep.
--     receive  It is scheduled for the timeout, and has an `EventWait` for each topic. An event that
--              was committed since the job looked would miss those, so a `Wakeup` looks again.
--     call     It is blocked, like any dependant: see `await_children`.
--
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_suspend_job(
    p_job bigint, p_step integer, p_delay float8, p_began timestamptz,
    OUT place bigint, OUT due_in float8, OUT has_followups boolean
) LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    step record;
    due timestamptz;
    first_rank integer;
BEGIN
    UPDATE djbus_step s SET state = 'parked', claim = (SELECT j.claim FROM djbus_job j WHERE j.id = p_job)
    WHERE s.job_id = p_job AND s.number = p_step AND s.state <> 'done' AND s.kind <> 'each'
    RETURNING s.kind, s.until, s.detail INTO step;
    first_rank := step.detail -> 'first_rank';
    due := CASE step.kind
        WHEN 'sleep' THEN step.until
        WHEN 'receive' THEN coalesce(step.until, '9999-01-01Z')
        ELSE moment + make_interval(secs => p_delay) END;
    has_followups := first_rank IS NOT NULL;
    due_in := CASE WHEN due > moment THEN date_part('epoch', due - moment) END;

    UPDATE djbus_job j SET
        state = CASE WHEN has_followups THEN 'blocked'
            WHEN due_in IS NULL THEN 'ready' ELSE 'scheduled' END,
        waits_on = CASE WHEN has_followups THEN 'after:' END,
        position = CASE WHEN has_followups THEN first_rank
            WHEN due_in IS NULL THEN djbus_queue_position(j.priority, 3, nextval('djbus_job_id_seq'), j.limits) END,
        cause = CASE WHEN step.kind = 'receive' THEN 'waiting_for_event'
            WHEN due_in IS NOT NULL THEN 'sleeping' END,
        run_at = greatest(due, moment), process = NULL, claimed_at = NULL, slot_key = NULL,
        slot = NULL, crashes = 0, started_at = coalesce(j.started_at, p_began), expires_at = NULL,
        unknown_since = NULL
    WHERE j.id = p_job
    RETURNING CASE WHEN j.state = 'ready' THEN j.position END INTO place;

    DELETE FROM djbus_eventwait w WHERE w.job_id = p_job;
    IF step.kind = 'receive' THEN
        INSERT INTO djbus_eventwait (job_id, topic, step)
        SELECT p_job, jsonb_array_elements_text(step.detail -> 'topics'), p_step;
        INSERT INTO djbus_wakeup (job_id) VALUES (p_job);
        has_followups := true;
    END IF;
END
$$;
