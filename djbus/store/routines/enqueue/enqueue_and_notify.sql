-- For a caller in autocommit: insert one job, commit, and notify, all in one round trip.
-- Parsing the call costs as much as the insert, so what most jobs lack comes in `p_rest`: a JSON
-- array of the other arguments of `enqueue`. `enqueued` is in microseconds.
-- If `p_held` is null, it does not notify. Otherwise `p_held` is empty, or is an earlier
-- notification that the throttle held back, which is sent too. The payload has the format of
-- `Hints.encode`.
-- A procedure that commits can have no SET clause, so it names the schema itself.
CREATE PROCEDURE djbus_enqueue_and_notify(
    p_task text, p_queue text, p_priority integer, p_max_attempts integer, p_payload text,
    p_rest jsonb, p_held text, OUT job_id bigint, OUT enqueued bigint, OUT place bigint,
    OUT due_in float8
) LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz;
    job record;
BEGIN
    IF p_rest IS NULL THEN
        -- The commonest job is inserted here, which saves the cost of calling `enqueue`.
        IF {schema}.djbus_is_young($name${schema}.djbus_job_id_seq$name$) THEN
            PERFORM {schema}.djbus_restore_sequence('djbus_job');
        END IF;
        job_id := nextval($name${schema}.djbus_job_id_seq$name$);
        moment := clock_timestamp();
        place := {schema}.djbus_queue_position(p_priority, 3, job_id);
        INSERT INTO {schema}.djbus_job (
            id, state, position, enqueued_at, run_at, claim, attempts, redrives, crashes,
            max_attempts, priority, task, queue, payload
        ) VALUES (
            job_id, 'ready', place, moment, moment, 0, 0, 0, 0, p_max_attempts, p_priority, p_task,
            p_queue, p_payload
        );
    ELSE
        job := {schema}.djbus_enqueue(
            p_task, p_queue, p_priority, p_max_attempts, (p_rest ->> 0)::float8, p_rest ->> 1,
            (p_rest ->> 2)::timestamptz, (p_rest ->> 3)::float8, p_payload, p_rest ->> 4,
            p_rest ->> 5
        );
        job_id := job.job_id;
        moment := job.enqueued;
        place := job.place;
        due_in := job.due_in;
    END IF;
    enqueued := extract(epoch FROM moment) * 1000000;
    IF p_held IS NULL THEN
        RETURN;
    END IF;

    COMMIT;
    -- A full notification queue raises an error, but the job is committed and must not fail.
    IF pg_notification_queue_usage() < 0.9 THEN
        IF p_held <> '' THEN
            p_held := pg_notify('djbus', p_held);
        END IF;
        p_held := pg_notify('djbus', CASE
            WHEN place IS NULL THEN '[[],' || due_in || ',false]'
            ELSE '[[[' || to_json(p_queue) || ',' || place || ']],null,false]' END);
    END IF;
END
$$;
