-- Delete finished jobs whose retention is over, with their failures, logs and dependencies: at most
-- `p_limit` that go by KEEP_FINISHED, and as many with a `keep` of their own. Gives how many it
-- dealt with.
--
-- A job that has a live or dead dependant is kept for as long again, and at most an hour more. So
-- the next call does not find it first again.
CREATE FUNCTION djbus_prune_jobs(p_keep float8, p_limit integer) RETURNS integer
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    oldest timestamptz := moment - make_interval(secs => p_keep);
    ids bigint[] := ARRAY(
        SELECT f.id FROM djbus_finishedjob f WHERE f.keep_until IS NULL AND f.finished_at <= oldest
        ORDER BY f.finished_at LIMIT p_limit FOR UPDATE SKIP LOCKED
    ) || ARRAY(
        SELECT f.id FROM djbus_finishedjob f WHERE f.keep_until <= moment
        ORDER BY f.keep_until LIMIT p_limit FOR UPDATE SKIP LOCKED
    );
    -- An open transaction may need the results of jobs since this time: see `lock_dependencies`.
    wanted_since timestamptz;
    spared bigint[];
BEGIN
    IF ids = '{}' THEN
        RETURN 0;
    END IF;
    SELECT to_timestamp((min(l.objid::bigint) - 1) * 60) INTO wanted_since
    FROM pg_catalog.pg_locks l
    WHERE l.locktype = 'advisory' AND l.classid = hashtext('djbus results')::oid AND l.objsubid = 2
        AND l.database = (
            SELECT d.oid FROM pg_catalog.pg_database d WHERE d.datname = current_database()
        )
        AND l.pid <> pg_backend_pid();

    IF wanted_since IS NOT NULL OR EXISTS (
        SELECT FROM djbus_dependency d
        WHERE d.needs BETWEEN (SELECT min(n.id) FROM unnest(ids) n (id))
            AND (SELECT max(n.id) FROM unnest(ids) n (id))
    ) THEN
        WITH postponed AS (
            UPDATE djbus_finishedjob f
            SET keep_until = moment + least(greatest(moment - f.finished_at, '1 s'), '1 hour')
            WHERE f.id = ANY (ids) AND (f.finished_at >= wanted_since OR EXISTS (
                SELECT FROM djbus_dependency d, djbus_dependency_state(d.job_id) dependant
                WHERE d.needs = f.id AND dependant.state IN ('live', 'dead') OFFSET 0
            )) RETURNING f.id
        )
        SELECT array_agg(p.id) INTO spared FROM postponed p;
    END IF;

    IF EXISTS (
        SELECT FROM djbus_step s
        WHERE s.job_id BETWEEN (SELECT min(n.id) FROM unnest(ids) n (id))
            AND (SELECT max(n.id) FROM unnest(ids) n (id))
    ) THEN
        PERFORM djbus_delete_steps(ARRAY(SELECT unnest(ids) EXCEPT SELECT unnest(spared)));
    END IF;
    WITH gone AS (
        DELETE FROM djbus_finishedjob f WHERE f.id = ANY (
            CASE WHEN spared IS NULL THEN ids
                ELSE ARRAY(SELECT unnest(ids) EXCEPT SELECT unnest(spared)) END
        ) RETURNING f.id, f.dependencies,
            -- Only a job that a worker finished at its first try is sure to have no failures.
            f.claim > 1 OR f.redrives > 0 OR f.process IS NULL OR f.outcome <> 'succeeded'
                AS may_have_failed
    ), gone_dependencies AS (
        DELETE FROM djbus_dependency d
        WHERE d.job_id = ANY (ARRAY(SELECT g.id FROM gone g WHERE g.dependencies IS NOT NULL))
    ), gone_mail AS (
        -- The routines of 0.1.0 leave the message of a mail job that they discard or cancel.
        DELETE FROM djbus_queuedmail m
        WHERE m.job_id = ANY (ARRAY(SELECT g.id FROM gone g WHERE g.may_have_failed))
    )
    DELETE FROM djbus_failedevent e WHERE e.job_id = ANY (ARRAY(
        SELECT g.id FROM gone g WHERE g.may_have_failed
    ));
    IF EXISTS (
        SELECT FROM djbus_joblog l
        WHERE l.job_id BETWEEN (SELECT min(n.id) FROM unnest(ids) n (id))
            AND (SELECT max(n.id) FROM unnest(ids) n (id))
    ) THEN
        PERFORM djbus_delete_logs(ids);
    END IF;
    RETURN cardinality(ids);
END
$$;
