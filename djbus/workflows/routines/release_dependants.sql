-- Move on the dependants of `p_ended`, and those that are new. Its caller has pinned the plans.
--
-- A dependant waits on one job at a time: `waits_on` is 'after:<id>', or 'after:' until the first
-- look, and `position` is that job's rank. All of lower rank have succeeded. So a fan-in costs one
-- look at each of its jobs, and a look that is repeated does no harm.
CREATE FUNCTION djbus_release_dependants(p_ended bigint[]) RETURNS SETOF djbus_followup_result
LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    over bigint[];
    watched bigint[];
    addresses tid[];
    -- How many dependencies each job may look at in this round.
    share integer;
    doomed bigint[];
    released djbus_followup_result[];
    newly_watched bigint[];
    unsure bigint[];
BEGIN
    -- A link of a chain, for which the statements below take longer to start than to run.
    IF cardinality(p_ended) = 1 THEN
        RETURN QUERY
        UPDATE djbus_job j SET
            state = 'ready', waits_on = NULL, run_at = moment,
            position = djbus_queue_position(j.priority, 3, nextval('djbus_job_id_seq'))
        WHERE j.ctid = (
            SELECT ctid FROM djbus_job WHERE waits_on = 'after:' || p_ended[1]
            ORDER BY position LIMIT 1 FOR UPDATE SKIP LOCKED
        ) AND j.dependencies = j.position + 1 AND j.run_at <= moment
            AND (SELECT outcome FROM djbus_finishedjob WHERE id = p_ended[1]) = 'succeeded'
        RETURNING 'released', j.id, j.queue COLLATE "default", j.position, NULL::float8;
    END IF;
    IF cardinality(p_ended) <= 1 AND NOT EXISTS (
        SELECT FROM djbus_job WHERE waits_on = ANY (ARRAY['after:', 'after:' || p_ended[1]])
    ) THEN
        RETURN;
    END IF;

    SELECT array_agg(n.id) FILTER (WHERE f.fate IN ('succeeded', 'dropped')),
        array_agg(n.id) FILTER (WHERE f.fate IN ('live', 'dead'))
    INTO over, watched FROM unnest(p_ended) n (id), djbus_dependency_state(n.id) f
    WHERE EXISTS (SELECT FROM djbus_job j WHERE j.waits_on = 'after:' || n.id OFFSET 0);

    addresses := ARRAY(
        SELECT j.ctid FROM unnest(over || NULL::bigint) n (id), LATERAL (
            SELECT ctid FROM djbus_job WHERE waits_on = concat('after:', n.id)
            ORDER BY position LIMIT 500 FOR UPDATE SKIP LOCKED
        ) j LIMIT 500
    );
    IF addresses <> '{}' THEN
        share := 5000 / cardinality(addresses);
        WITH looked AS MATERIALIZED (
            SELECT j.ctid AS address, j.id, stop.rank, stop.needs, stop.fate = 'dropped' OR (
                j.waits_on = 'after:' AND j.dependencies > stop.rank + 1 AND EXISTS (
                    SELECT FROM djbus_dependency d, djbus_dependency_state(d.needs) f
                    WHERE d.job_id = j.id AND d.rank > stop.rank AND d.rank <= j.position + share
                        AND f.fate = 'dropped' OFFSET 0
                )
            ) AS is_doomed
            FROM djbus_job j LEFT JOIN LATERAL (
                SELECT d.rank, d.needs, f.fate FROM djbus_dependency d, djbus_dependency_state(d.needs) f
                WHERE d.job_id = j.id AND d.rank >= j.position
                    AND (f.fate <> 'succeeded' OR d.rank = j.position + share)
                ORDER BY d.rank LIMIT 1
            ) stop ON true
            WHERE j.ctid = ANY (addresses)
        ), moved AS (
            UPDATE djbus_job j SET
                state = CASE WHEN l.needs IS NOT NULL THEN 'blocked'
                    WHEN j.run_at > moment THEN 'scheduled' ELSE 'ready' END,
                waits_on = 'after:' || l.needs,
                position = CASE WHEN l.needs IS NOT NULL THEN l.rank WHEN j.run_at <= moment
                    THEN djbus_queue_position(j.priority, 3, nextval('djbus_job_id_seq')) END,
                run_at = CASE WHEN l.needs IS NULL THEN greatest(j.run_at, moment) ELSE j.run_at END
            FROM looked l WHERE j.ctid = l.address AND l.is_doomed IS NOT TRUE
            RETURNING j.id, j.queue, j.position, j.run_at, l.needs
        )
        SELECT array_agg((
                'released', m.id, m.queue, m.position,
                CASE WHEN m.position IS NULL THEN date_part('epoch', m.run_at - moment) END
            )::djbus_followup_result) FILTER (WHERE m.needs IS NULL),
            array_agg(m.needs) FILTER (WHERE m.needs IS NOT NULL),
            (SELECT array_agg(l.id) FROM looked l WHERE l.is_doomed)
        INTO released, newly_watched, doomed FROM moved m;
        watched := watched || newly_watched;
        RETURN QUERY SELECT * FROM unnest(released);
        IF doomed IS NOT NULL THEN
            RETURN QUERY SELECT * FROM djbus_cancel_waiting(doomed, NULL, 'dependency');
        END IF;
    END IF;

    IF watched IS NOT NULL THEN
        -- A transaction that began to end one of these before its dependant was committed has left
        -- no word. Either its row can be locked, so that there is none, or it is looked at again.
        -- A row that no one ever touched needs no lock, which a claim would have to skip.
        WITH locked AS MATERIALIZED (
            SELECT j.id, j.state, j.queue, j.position FROM djbus_job j
            WHERE j.id = ANY (watched) AND NOT j.xmax = '0' FOR KEY SHARE SKIP LOCKED
        ), dead AS MATERIALIZED (
            SELECT d.id FROM djbus_deadjob d WHERE d.id = ANY (watched) FOR KEY SHARE SKIP LOCKED
        )
        SELECT ARRAY(
            SELECT unnest(watched)
            EXCEPT SELECT j.id FROM djbus_job j WHERE j.id = ANY (watched) AND j.xmax = '0'
            EXCEPT SELECT id FROM locked EXCEPT SELECT id FROM dead
        ), ARRAY(
            SELECT ('passed', id, queue, position, NULL)::djbus_followup_result FROM locked
            WHERE state = 'ready'
        ) INTO unsure, released;
        RETURN QUERY SELECT * FROM unnest(released);
    END IF;

    INSERT INTO djbus_followup (job_id)
    SELECT unnest(unsure) UNION
    SELECT n.id FROM unnest(over) n (id)
    WHERE EXISTS (SELECT FROM djbus_job j WHERE j.waits_on = 'after:' || n.id OFFSET 0);
    IF FOUND OR cardinality(addresses) = 500 THEN
        RETURN NEXT (
            'again', NULL, NULL, NULL, CASE WHEN addresses = '{}' THEN 0.05 ELSE 0 END
        )::djbus_followup_result;
    END IF;
END
$$;
