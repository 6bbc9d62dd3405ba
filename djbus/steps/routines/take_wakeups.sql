-- One bounded round of `Wakeup` rows, or only the row `p_only`: wake the jobs that have an event to
-- receive, and cancel the children of jobs that were dropped.
--
-- A publish and a suspension each write a row in their own transaction. Whichever commits later,
-- its row is taken when both can be seen. So no wake-up is lost, and neither waits for the other.
-- That holds only if a row is taken after its commit. So `p_spares_own` leaves the rows that are no
-- older than this transaction for another round.
CREATE FUNCTION djbus_take_wakeups(p_only bigint, p_spares_own boolean = false)
RETURNS SETOF djbus_followup_result LANGUAGE plpgsql {pinned} AS $$
DECLARE
    taken djbus_wakeup[];
    room integer := 1000;
    awaited record;
    waiters bigint[];
    jobs bigint[];
    wakeup djbus_wakeup;
BEGIN
    -- If a crash of the server undoes this, it also brings the row back.
    IF p_only IS NOT NULL THEN
        SET LOCAL synchronous_commit = off;
    END IF;
    WITH gone AS (
        DELETE FROM djbus_wakeup w WHERE w.id = ANY (ARRAY(
            SELECT o.id FROM djbus_wakeup o
            WHERE o.id BETWEEN coalesce(p_only, 0) AND coalesce(p_only, 9223372036854775807)
                AND (NOT p_spares_own OR age(o.xmin) > 0)
            ORDER BY o.id LIMIT 500 FOR UPDATE SKIP LOCKED
        )) RETURNING w.*
    )
    SELECT array_agg(g.*::djbus_wakeup), array_agg(g.job_id) FILTER (WHERE g.job_id IS NOT NULL AND g.children IS NULL)
    INTO taken, jobs FROM gone g;
    IF p_spares_own AND EXISTS (SELECT FROM djbus_wakeup w WHERE w.id > 0 AND age(w.xmin) <= 0) THEN
        RETURN NEXT ('again', NULL, NULL, NULL, 0)::djbus_followup_result;
    END IF;
    IF taken IS NULL THEN
        RETURN;
    END IF;

    FOR awaited IN
        SELECT t.topic, min(coalesce(w.above, 0)) AS above
        FROM unnest(taken) w, jsonb_array_elements_text(w.topics) t (topic)
        WHERE EXISTS (SELECT FROM djbus_eventwait e WHERE e.topic = t.topic OFFSET 0)
        GROUP BY t.topic
    LOOP
        waiters := ARRAY(
            SELECT e.job_id FROM djbus_eventwait e
            WHERE e.topic = awaited.topic AND e.job_id > awaited.above ORDER BY e.job_id LIMIT room
        );
        jobs := jobs || waiters;
        room := room - cardinality(waiters);
        INSERT INTO djbus_wakeup (topics, above)
        SELECT jsonb_build_array(awaited.topic), coalesce(waiters[cardinality(waiters)], awaited.above)
        WHERE room = 0;
    END LOOP;
    IF jobs IS NOT NULL THEN
        RETURN QUERY SELECT * FROM djbus_wake_receivers(jobs);
    END IF;

    FOR wakeup IN SELECT w.* FROM unnest(taken) w WHERE w.children IS NOT NULL LOOP
        RETURN QUERY SELECT * FROM djbus_cancel_children(wakeup.job_id, wakeup.children);
    END LOOP;
    IF room = 0 OR cardinality(taken) = 500 THEN
        RETURN NEXT ('again', NULL, NULL, NULL, 0)::djbus_followup_result;
    END IF;
END
$$;
