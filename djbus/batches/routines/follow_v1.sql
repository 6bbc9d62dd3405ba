-- One bounded round of what the ends of jobs have left to do: release or cancel their dependants,
-- enqueue their `on_failure`, and bring their batches up to date.
--
-- One caller at a time gets a turn, and it skips any job that is locked. So it shares no row with
-- another, and may be in the transaction that ended the jobs.
CREATE FUNCTION djbus_follow_v1() RETURNS SETOF djbus_sequel_v1 LANGUAGE plpgsql {pinned}
SET lock_timeout = '20ms' AS $$
DECLARE
    ended bigint[];
    failures djbus_followup[];
    one djbus_followup;
    room integer := 1000;
    dependants bigint[];
    doomed bigint[] := '{}';
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('djbus followups'), 0) THEN
        RETURN NEXT ('again', NULL, NULL, NULL, 0.004)::djbus_sequel_v1;
        RETURN;
    END IF;
    WITH taken AS (
        DELETE FROM djbus_followup f
        WHERE f.ctid = ANY (ARRAY(SELECT ctid FROM djbus_followup ORDER BY id LIMIT 1000))
        RETURNING f
    )
    SELECT array_agg((f).job_id),
        array_agg(f) FILTER (WHERE (f).cancel_above IS NOT NULL OR (f).draft IS NOT NULL)
    INTO ended, failures FROM taken;

    FOREACH one IN ARRAY coalesce(failures, '{}') LOOP
        IF one.draft IS NOT NULL THEN
            BEGIN
                RETURN NEXT djbus_call_back_v1(one.draft, one.draft -> 'about', NULL);
            EXCEPTION WHEN lock_not_available THEN
                INSERT INTO djbus_followup (job_id, draft) VALUES (one.job_id, one.draft);
                RETURN NEXT ('again', NULL, NULL, NULL, 0.1)::djbus_sequel_v1;
            END;
            CONTINUE;
        END IF;
        dependants := ARRAY(
            SELECT d.job_id FROM djbus_dependency d
            WHERE d.needs = one.job_id AND d.job_id > one.cancel_above ORDER BY d.job_id LIMIT room
        );
        doomed := doomed || dependants;
        room := room - cardinality(dependants);
        IF room = 0 THEN
            INSERT INTO djbus_followup (job_id, cancel_above)
            VALUES (one.job_id, coalesce(dependants[cardinality(dependants)], one.cancel_above));
        END IF;
    END LOOP;
    IF room = 0 OR cardinality(ended) = 1000 THEN
        RETURN NEXT ('again', NULL, NULL, NULL, 0)::djbus_sequel_v1;
    END IF;
    IF doomed <> '{}' THEN
        RETURN QUERY SELECT * FROM djbus_call_off_v1(doomed, NULL, 'dependency');
    END IF;

    RETURN QUERY SELECT * FROM djbus_unblock_v1(coalesce(ended, '{}'));
    IF EXISTS (SELECT FROM djbus_batchchange c WHERE c.id > 0) THEN
        RETURN QUERY SELECT * FROM djbus_settle_batches_v1();
    END IF;
END
$$;
