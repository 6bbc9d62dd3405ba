-- Make ready those of these jobs that wait for an event and now have one. For an event with a
-- delay, the job is scheduled for the end of it. A job that is locked gets a new `Wakeup`.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_wake_receivers(p_jobs bigint[]) RETURNS SETOF djbus_followup_result
LANGUAGE plpgsql AS $$
DECLARE
    waiter record;
    moment timestamptz := clock_timestamp();
    has_met_lock boolean := false;
BEGIN
    FOR waiter IN
        SELECT n.id, s.number, e.id AS event, e.due_at
        FROM (SELECT DISTINCT unnest(p_jobs)) n (id), LATERAL (
            SELECT j.claim, j.run_at FROM djbus_job j
            WHERE j.id = n.id AND concat(j.state, j.cause) = 'scheduledwaiting_for_event' OFFSET 0
        ) j, LATERAL (
            SELECT s.number, s.until, s.detail FROM djbus_step s
            WHERE s.job_id = n.id AND s.number = (
                SELECT w.step FROM djbus_eventwait w WHERE w.job_id = n.id LIMIT 1
            ) OFFSET 0
        ) s, djbus_next_event(n.id, s.detail -> 'topics', s.until, NULL) e
        WHERE e.due_at < j.run_at
    LOOP
        PERFORM FROM djbus_job j
        WHERE j.id = waiter.id AND concat(j.state, j.cause) = 'scheduledwaiting_for_event'
        FOR UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            has_met_lock := true;
            INSERT INTO djbus_wakeup (job_id) VALUES (waiter.id);
            CONTINUE;
        END IF;
        moment := clock_timestamp();
        -- The job may have run and been suspended at another step since it was read above.
        -- Its `event` lets pages name the job that an event woke, before that job has run.
        UPDATE djbus_step s SET state = 'open',
            event = CASE WHEN waiter.due_at <= moment THEN waiter.event END
        WHERE s.job_id = waiter.id AND s.number = waiter.number AND s.state <> 'done';
        CONTINUE WHEN NOT FOUND;
        RETURN QUERY
        UPDATE djbus_job j SET
            state = CASE WHEN waiter.due_at > moment THEN 'scheduled' ELSE 'ready' END,
            run_at = greatest(waiter.due_at, moment),
            position = CASE WHEN waiter.due_at <= moment
                THEN djbus_queue_position(j.priority, 3, nextval('djbus_job_id_seq'), j.limits) END
        WHERE j.id = waiter.id
        RETURNING 'released', j.id, j.queue COLLATE "default", j.position,
            CASE WHEN j.position IS NULL THEN date_part('epoch', j.run_at - moment) END;
        DELETE FROM djbus_eventwait w WHERE w.job_id = waiter.id AND waiter.due_at <= moment;
    END LOOP;
    IF has_met_lock THEN
        RETURN NEXT ('again', NULL, NULL, NULL, 0.05)::djbus_followup_result;
    END IF;
END
$$;
