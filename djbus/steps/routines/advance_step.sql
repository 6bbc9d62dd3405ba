-- Begin a step that waits, if it has not begun, and finish it if its wait is over. The `outcome` is
-- null if the claim is fenced, 'waiting' if the job must be suspended, and otherwise 'done'.
--
-- A step is 'parked' once the job was suspended at it. Whatever made that job ready again has ended
-- the wait, whether the clock, an operator or a test did. `wake_receivers` makes the step 'open'
-- again, so that an event's wake-up is never taken for a timeout.
--
-- `p_detail` has the "topics" of a receive, or the "children" of a call that begins now.
-- `p_after` is an event that the job has received on these topics: see `next_event`.
CREATE FUNCTION djbus_advance_step(
    p_job bigint, p_claim integer, p_number integer, p_kind text, p_name text, p_occurrence integer,
    p_seconds float8, p_until timestamptz, p_detail jsonb, p_after bigint,
    OUT outcome text, OUT result text, OUT event bigint
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    step record;
    is_over boolean;
    found_event record;
BEGIN
    IF djbus_lock_for_step(p_job, p_claim) IS NULL THEN
        RETURN;
    END IF;
    SELECT s.state, s.until, s.detail, s.result, s.event INTO step FROM djbus_step s
    WHERE s.job_id = p_job AND s.number = p_number;
    IF NOT FOUND THEN
        IF p_kind = 'call' THEN
            p_detail := p_detail || jsonb_build_object(
                'first_rank', djbus_await_children(p_job, p_detail -> 'children')
            );
        END IF;
        INSERT INTO djbus_step AS s (
            job_id, number, kind, name, occurrence, state, claim, started_at, until, detail
        ) VALUES (
            p_job, p_number, p_kind, p_name, p_occurrence, 'open', p_claim, moment,
            coalesce(p_until, moment + make_interval(secs => p_seconds)), p_detail
        ) RETURNING s.state, s.until, s.detail, s.result, s.event INTO step;
    ELSIF step.state = 'done' THEN
        SELECT 'done', step.result, step.event INTO outcome, result, event;
        RETURN;
    END IF;
    is_over := step.until <= moment OR (step.state = 'parked' AND step.until IS NOT NULL);

    IF p_kind = 'receive' THEN
        IF step.detail <> p_detail THEN
            -- The code has changed the topics.
            UPDATE djbus_step s SET detail = p_detail WHERE s.job_id = p_job AND s.number = p_number;
        END IF;
        found_event := djbus_next_event(p_job, p_detail -> 'topics', step.until, p_after);
        IF found_event.due_at <= clock_timestamp() THEN
            is_over := true;
            event := found_event.id;
            -- A delivery's payload is the same text inside '[[' and '],{}]'.
            SELECT left(substr(djbus_delivery_payload(e.*), 3), -5) INTO result
            FROM djbus_publishedevent e WHERE e.id = event;
        ELSIF found_event.id IS NOT NULL THEN
            is_over := false;
        END IF;
        IF is_over THEN
            DELETE FROM djbus_eventwait w WHERE w.job_id = p_job;
        END IF;
    ELSIF p_kind = 'call' THEN
        SELECT c.* INTO is_over, result FROM djbus_collect_children(p_job, step.detail) c;
    END IF;

    IF is_over IS NOT TRUE THEN
        outcome := 'waiting';
        RETURN;
    END IF;
    PERFORM djbus_lock_for_step(p_job, p_claim, true);
    UPDATE djbus_step s SET
        state = 'done', claim = p_claim, finished_at = clock_timestamp(), result = result,
        event = event
    WHERE s.job_id = p_job AND s.number = p_number;
    outcome := 'done';
END
$$;
