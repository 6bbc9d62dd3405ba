-- Give a waiting or dead job the task, payload and options of `p_row`, and make it ready with all
-- its attempts. Gives no row if the job is in another state, and no place if the job `holder` has
-- its new unique key. `freed` lists the keys that the job had before.
CREATE FUNCTION djbus_replace_job(p_id bigint, p_row jsonb)
RETURNS TABLE (job_id bigint, name text, place bigint, holder bigint, freed text[])
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    new_limits jsonb := (p_row ->> 'extras')::jsonb -> 'limits';
    former_task text;
BEGIN
    SELECT djbus_wait_keys(d.limits) INTO freed FROM djbus_deadjob d WHERE d.id = p_id FOR UPDATE;
    IF FOUND THEN
        SELECT r.holder INTO holder
        FROM djbus_redrive(ARRAY[p_id], NULL, jsonb_build_object('limits', new_limits)) r;
    ELSE
        SELECT djbus_wait_keys(j.limits) INTO freed FROM djbus_job j
        WHERE j.id = p_id AND j.process IS NULL FOR UPDATE;
        IF NOT FOUND THEN
            RETURN;
        END IF;
        UPDATE djbus_job j SET redrives = j.redrives + 1 WHERE j.id = p_id AND j.attempts > 0;
    END IF;

    job_id := p_id;
    former_task := (SELECT j.task FROM djbus_job j WHERE j.id = p_id);
    name := p_row ->> 'queue';
    BEGIN
        -- A job that is ready before its time would take its sleep or its wait to be over.
        UPDATE djbus_step s SET state = 'open' WHERE s.job_id = p_id AND s.state = 'parked';
        UPDATE djbus_job j SET
            state = 'ready', run_at = clock_timestamp(), attempts = 0, crashes = 0, cause = NULL,
            position = djbus_queue_position(
                (p_row -> 'priority')::integer, 3, nextval('djbus_job_id_seq'), new_limits
            ),
            task = p_row ->> 'task', queue = name, priority = (p_row -> 'priority')::integer,
            max_attempts = (p_row -> 'max_attempts')::integer, payload = p_row ->> 'payload',
            keep = make_interval(secs => (p_row ->> 'keep')::float8),
            labels = (p_row ->> 'labels')::jsonb, limits = new_limits, waits_on = NULL,
            unique_key = new_limits ->> 'unique', order_key = new_limits ->> 'order',
            unknown_since = NULL, expires_at = NULL,
            on_failure = CASE WHEN j.on_failure ? 'fired' THEN j.on_failure
                ELSE (p_row ->> 'extras')::jsonb -> 'on_failure' END
        WHERE j.id = p_id RETURNING j.position INTO place;
        -- Another task must not be given the results of this one's steps.
        IF former_task <> p_row ->> 'task' THEN
            PERFORM djbus_abandon_steps(ARRAY[p_id]), djbus_delete_steps(ARRAY[p_id]);
        END IF;
    EXCEPTION WHEN unique_violation THEN
        holder := coalesce(
            (SELECT j.id FROM djbus_job j WHERE j.unique_key = new_limits ->> 'unique'), 0
        );
    END;
    RETURN NEXT;
END
$$;
