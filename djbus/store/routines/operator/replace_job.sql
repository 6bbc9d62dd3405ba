-- Give a waiting or dead job the task, payload and options of a new draft, and make it ready with
-- all its attempts. Gives no row if it is in another state, and no place if `twin` holds its new
-- unique key. `freed` are the keys that it had.
CREATE FUNCTION djbus_replace_job(p_id bigint, p_draft jsonb)
RETURNS TABLE (job_id bigint, name text, place bigint, twin bigint, freed text[])
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    new_limits jsonb := (p_draft ->> 'extras')::jsonb -> 'limits';
BEGIN
    SELECT djbus_wait_keys(d.limits) INTO freed FROM djbus_deadjob d WHERE d.id = p_id FOR UPDATE;
    IF FOUND THEN
        SELECT r.twin INTO twin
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
    name := p_draft ->> 'queue';
    BEGIN
        UPDATE djbus_job j SET
            state = 'ready', run_at = clock_timestamp(), attempts = 0, crashes = 0, cause = NULL,
            position = djbus_queue_position(
                (p_draft -> 'priority')::integer, 3, nextval('djbus_job_id_seq')
            ),
            task = p_draft ->> 'task', queue = name, priority = (p_draft -> 'priority')::integer,
            max_attempts = (p_draft -> 'max_attempts')::integer, payload = p_draft ->> 'payload',
            keep = make_interval(secs => (p_draft ->> 'keep')::float8),
            labels = (p_draft ->> 'labels')::jsonb, limits = new_limits, waits_on = NULL,
            unique_key = new_limits ->> 'unique', order_key = new_limits ->> 'order',
            unknown_since = NULL, expires_at = NULL,
            on_failure = CASE WHEN j.on_failure ? 'fired' THEN j.on_failure
                ELSE (p_draft ->> 'extras')::jsonb -> 'on_failure' END
        WHERE j.id = p_id RETURNING j.position INTO place;
    EXCEPTION WHEN unique_violation THEN
        twin := coalesce(
            (SELECT j.id FROM djbus_job j WHERE j.unique_key = new_limits ->> 'unique'), 0
        );
    END;
    RETURN NEXT;
END
$$;
