-- Release or cancel the dependants of `p_ended`, and check the dependants that are new.
-- Its caller has pinned the plans.
--
-- A dependant waits on one job at a time. Its `waits_on` is 'after:<id>', or 'after:' until its
-- first check, and its `position` is that job's rank. All dependencies of lower rank have
-- succeeded. So a fan-in costs one check for each of its jobs, and a check that is repeated does no
-- harm.
CREATE FUNCTION djbus_release_dependants(p_ended bigint[]) RETURNS SETOF djbus_followup_result
LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    -- Of the jobs that have waiters: those that have ended for good, and those that have not.
    ended bigint[];
    awaited bigint[];
    addresses tid[];
    -- How many dependencies of each job may be checked in this round.
    share integer;
    to_cancel bigint[];
    released djbus_followup_result[];
    newly_awaited bigint[];
    to_recheck bigint[];
BEGIN
    -- A shortcut for one link of a chain. The general statements below are slow to start.
    IF cardinality(p_ended) = 1 THEN
        RETURN QUERY
        UPDATE djbus_job j SET
            state = 'ready', waits_on = NULL, run_at = moment,
            position = djbus_queue_position(j.priority, 3, nextval('djbus_job_id_seq'), j.limits)
        WHERE j.ctid = (
            SELECT w.ctid FROM djbus_job w WHERE w.waits_on = 'after:' || p_ended[1]
            ORDER BY w.position LIMIT 1 FOR UPDATE SKIP LOCKED
        ) AND j.dependencies = j.position + 1 AND j.run_at <= moment
            AND (SELECT f.outcome FROM djbus_finishedjob f WHERE f.id = p_ended[1]) = 'succeeded'
        RETURNING 'released', j.id, j.queue COLLATE "default", j.position, NULL::float8;
    END IF;
    IF cardinality(p_ended) <= 1 AND NOT EXISTS (
        SELECT FROM djbus_job WHERE waits_on = ANY (ARRAY['after:', 'after:' || p_ended[1]])
    ) THEN
        RETURN;
    END IF;

    SELECT array_agg(n.id) FILTER (WHERE f.state IN ('succeeded', 'dropped')),
        array_agg(n.id) FILTER (WHERE f.state IN ('live', 'dead'))
    INTO ended, awaited FROM unnest(p_ended) n (id), djbus_dependency_state(n.id) f
    WHERE EXISTS (SELECT FROM djbus_job j WHERE j.waits_on = 'after:' || n.id OFFSET 0);

    addresses := ARRAY(
        SELECT j.ctid FROM unnest(ended || NULL::bigint) n (id), LATERAL (
            SELECT w.ctid FROM djbus_job w WHERE w.waits_on = concat('after:', n.id)
                -- A successor that was locked is yet to be detached, and must not be cancelled.
                AND (n.id IS NULL OR w.dependencies IS DISTINCT FROM 0)
            ORDER BY w.position LIMIT 500 FOR UPDATE SKIP LOCKED
        ) j LIMIT 500
    );
    IF addresses <> '{}' THEN
        share := 5000 / cardinality(addresses);
        WITH checked AS MATERIALIZED (
            SELECT j.ctid AS address, j.id, blocker.rank, blocker.needs,
            blocker.state = 'dropped' OR (
                j.waits_on = 'after:' AND j.dependencies > blocker.rank + 1 AND EXISTS (
                    SELECT FROM djbus_dependency d, djbus_dependency_state(d.needs) f
                    WHERE d.job_id = j.id AND d.rank > blocker.rank
                        AND d.rank <= j.position + share AND f.state = 'dropped' OFFSET 0
                )
            ) AS must_cancel
            FROM djbus_job j LEFT JOIN LATERAL (
                SELECT d.rank, d.needs, f.state
                FROM djbus_dependency d, djbus_dependency_state(d.needs) f
                WHERE d.job_id = j.id AND d.rank >= j.position
                    AND (f.state <> 'succeeded' OR d.rank = j.position + share)
                ORDER BY d.rank LIMIT 1
            ) blocker ON true
            WHERE j.ctid = ANY (addresses)
        ), moved AS (
            UPDATE djbus_job j SET
                state = CASE WHEN c.needs IS NOT NULL THEN 'blocked'
                    WHEN j.run_at > moment THEN 'scheduled' ELSE 'ready' END,
                waits_on = 'after:' || c.needs,
                position = CASE WHEN c.needs IS NOT NULL THEN c.rank WHEN j.run_at <= moment
                    THEN djbus_queue_position(j.priority, 3, nextval('djbus_job_id_seq'), j.limits) END,
                run_at = CASE WHEN c.needs IS NULL THEN greatest(j.run_at, moment) ELSE j.run_at END
            FROM checked c WHERE j.ctid = c.address AND c.must_cancel IS NOT TRUE
            RETURNING j.id, j.queue, j.position, j.run_at, c.needs
        )
        SELECT array_agg((
                'released', m.id, m.queue, m.position,
                CASE WHEN m.position IS NULL THEN date_part('epoch', m.run_at - moment) END
            )::djbus_followup_result) FILTER (WHERE m.needs IS NULL),
            array_agg(m.needs) FILTER (WHERE m.needs IS NOT NULL),
            (SELECT array_agg(c.id) FROM checked c WHERE c.must_cancel)
        INTO released, newly_awaited, to_cancel FROM moved m;
        awaited := awaited || newly_awaited;
        RETURN QUERY SELECT * FROM unnest(released);
        IF to_cancel IS NOT NULL THEN
            RETURN QUERY SELECT * FROM djbus_cancel_waiting(to_cancel, NULL, 'dependency');
        END IF;
    END IF;

    IF awaited IS NOT NULL THEN
        -- A transaction that began to end one of these jobs before its dependant was committed
        -- writes no follow-up. If the job's row can be locked, there is no such transaction. If it
        -- cannot, a follow-up is written here. A row that no transaction has touched (`xmax` is 0)
        -- is not locked, because a claim would then skip it.
        WITH locked AS MATERIALIZED (
            SELECT j.id, j.state, j.queue, j.position FROM djbus_job j
            WHERE j.id = ANY (awaited) AND NOT j.xmax = '0' FOR KEY SHARE SKIP LOCKED
        ), dead AS MATERIALIZED (
            SELECT d.id FROM djbus_deadjob d WHERE d.id = ANY (awaited) FOR KEY SHARE SKIP LOCKED
        )
        SELECT ARRAY(
            SELECT unnest(awaited)
            EXCEPT SELECT j.id FROM djbus_job j WHERE j.id = ANY (awaited) AND j.xmax = '0'
            EXCEPT SELECT id FROM locked EXCEPT SELECT id FROM dead
        ), ARRAY(
            SELECT ('passed', id, queue, position, NULL)::djbus_followup_result FROM locked
            WHERE state = 'ready'
        ) INTO to_recheck, released;
        RETURN QUERY SELECT * FROM unnest(released);
    END IF;

    INSERT INTO djbus_followup (job_id)
    SELECT unnest(to_recheck) UNION
    SELECT n.id FROM unnest(ended) n (id)
    WHERE EXISTS (SELECT FROM djbus_job j WHERE j.waits_on = 'after:' || n.id OFFSET 0);
    IF FOUND OR cardinality(addresses) = 500 THEN
        RETURN NEXT (
            'again', NULL, NULL, NULL, CASE WHEN addresses = '{}' THEN 0.05 ELSE 0 END
        )::djbus_followup_result;
    END IF;
END
$$;
