-- One bounded round of what the ends of jobs have left to do: release or cancel their dependants,
-- enqueue their `on_failure`, and bring their batches up to date.
--
-- One caller at a time gets a turn, and it skips any job that is locked. So it shares no row with
-- another, and may be in the transaction that ended the jobs. It waits for one unique twin at most.
CREATE FUNCTION djbus_run_followups() RETURNS SETOF djbus_followup_result LANGUAGE plpgsql {pinned}
SET lock_timeout = '20ms' AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    taken bigint[];
    -- Those that are not done with in this round, and of them those that must rest a while.
    remaining bigint[] := '{}';
    put_off bigint[] := '{}';
    has_failures boolean;
    has_met_lock boolean := false;
    ended bigint[];
    one djbus_followup;
    room integer := 1000;
    dependants bigint[];
    doomed bigint[] := '{}';
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('djbus followups'), 0) THEN
        RETURN NEXT ('again', NULL, NULL, NULL, 0.004)::djbus_followup_result;
        RETURN;
    END IF;
    SELECT array_agg(f.id), array_agg(f.job_id), bool_or(f.is_failure)
    INTO taken, ended, has_failures FROM (
        SELECT id, job_id, cancel_above IS NOT NULL OR draft IS NOT NULL AS is_failure
        FROM djbus_followup WHERE coalesce(retry_at <= moment, true) ORDER BY id LIMIT 1000
    ) f;

    IF has_failures THEN
        FOR one IN SELECT * FROM djbus_followup f WHERE f.id = ANY (taken) ORDER BY f.id LOOP
            IF one.cancel_above IS NOT NULL THEN
                dependants := ARRAY(
                    SELECT d.job_id FROM djbus_dependency d
                    WHERE d.needs = one.job_id AND d.job_id > one.cancel_above
                    ORDER BY d.job_id LIMIT room
                );
                doomed := doomed || dependants;
                room := room - cardinality(dependants);
                INSERT INTO djbus_followup (job_id, cancel_above)
                SELECT one.job_id, coalesce(dependants[cardinality(dependants)], one.cancel_above)
                WHERE room = 0;
            ELSIF one.draft IS NULL THEN
                CONTINUE;
            ELSIF clock_timestamp() > moment + interval '100 ms' THEN
                remaining := remaining || one.id;
            ELSIF has_met_lock AND djbus_has_unique_key(one.draft) THEN
                put_off := put_off || one.id;
            ELSE
                BEGIN
                    RETURN NEXT djbus_enqueue_callback(one.draft, one.draft -> 'about', NULL);
                EXCEPTION WHEN lock_not_available THEN
                    -- To the back, so that each of the others gets its turn to be first.
                    has_met_lock := true;
                    INSERT INTO djbus_followup (job_id, draft, retry_at)
                    VALUES (one.job_id, one.draft, clock_timestamp() + interval '100 ms');
                    RETURN NEXT ('again', NULL, NULL, NULL, 0.1)::djbus_followup_result;
                END;
            END IF;
        END LOOP;
        UPDATE djbus_followup SET retry_at = moment + interval '100 ms' WHERE id = ANY (put_off);
        taken := ARRAY(SELECT unnest(taken) EXCEPT SELECT unnest(remaining || put_off));
    END IF;
    IF taken IS NOT NULL THEN
        DELETE FROM djbus_followup WHERE id = ANY (taken);
    END IF;
    IF room = 0 OR cardinality(ended) = 1000 OR remaining <> '{}' THEN
        RETURN NEXT ('again', NULL, NULL, NULL, 0)::djbus_followup_result;
    END IF;
    IF doomed <> '{}' THEN
        RETURN QUERY SELECT * FROM djbus_cancel_waiting(doomed, NULL, 'dependency');
    END IF;

    RETURN QUERY SELECT * FROM djbus_release_dependants(coalesce(ended, '{}'));
    IF EXISTS (SELECT FROM djbus_batchchange c WHERE c.id > 0) THEN
        RETURN QUERY SELECT * FROM djbus_update_batches();
    END IF;
END
$$;
