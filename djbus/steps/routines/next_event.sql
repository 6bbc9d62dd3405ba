-- The event that a job is to receive next on these topics, and when it is due. It is one that was
-- published since the job was enqueued, is due by `p_until`, is no replay, and has not been given
-- to the job. The oldest that is due comes first, and else the one whose delay ends soonest.
--
-- It looks first beyond `p_after`, an event that the job has received, so that a long backlog is
-- not read again for each of its events. Its caller has pinned the plans.
CREATE FUNCTION djbus_next_event(
    p_job bigint, p_topics jsonb, p_until timestamptz, p_after bigint,
    OUT id bigint, OUT due_at timestamptz
) LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    deadline timestamptz := coalesce(p_until, 'infinity');
    enqueued timestamptz := (SELECT j.enqueued_at FROM djbus_job j WHERE j.id = p_job);
    since timestamptz := coalesce(
        (SELECT e.published_at FROM djbus_publishedevent e WHERE e.id = p_after), enqueued
    );
    topic text;
    candidate record;
BEGIN
    FOR topic IN SELECT jsonb_array_elements_text(p_topics) LOOP
        FOR candidate IN
            SELECT e.id, e.published_at, coalesce(e.due_at, e.published_at) AS due_at
            FROM djbus_publishedevent e
            WHERE e.topic = topic AND e.published_at BETWEEN since AND deadline
                AND e.replayed_from IS NULL AND coalesce(e.due_at <= deadline, true)
                AND NOT EXISTS (
                    SELECT FROM djbus_step s
                    WHERE s.event = e.id AND s.job_id = p_job AND s.state = 'done' OFFSET 0
                )
            ORDER BY e.published_at, e.id
        LOOP
            IF id IS NULL OR (candidate.due_at, candidate.id) < (due_at, id) THEN
                id := candidate.id;
                due_at := candidate.due_at;
            END IF;
            EXIT WHEN candidate.due_at <= moment;
        END LOOP;
    END LOOP;
    IF since > enqueued AND coalesce(due_at > moment, true) THEN
        SELECT e.* INTO id, due_at FROM djbus_next_event(p_job, p_topics, p_until, NULL) e;
    END IF;
END
$$;
