-- One bounded round of the follow-ups of ended jobs: release or cancel their dependants, enqueue
-- their `on_failure`, and bring their batches up to date. It also takes wake-ups.
--
-- One caller runs at a time, and it skips any job that is locked. So it waits for no row, and may
-- run in the transaction that ended the jobs. It waits for at most one unique key, and only
-- briefly. `p_spares_own` is for a transaction that may have suspended a job: see `take_wakeups`.
CREATE FUNCTION djbus_run_followups(p_spares_own boolean = false)
RETURNS SETOF djbus_followup_result LANGUAGE plpgsql {pinned}
SET lock_timeout = '20ms' AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    taken bigint[];
    -- Follow-ups that are left for the next round, and those that are left for 100 ms.
    remaining bigint[] := '{}';
    put_off bigint[] := '{}';
    has_failures boolean;
    has_met_lock boolean := false;
    ended bigint[];
    followup record;
    room integer := 1000;
    dependants bigint[];
    to_cancel bigint[] := '{}';
BEGIN
    IF EXISTS (SELECT FROM djbus_wakeup w WHERE w.id > 0) THEN
        RETURN QUERY SELECT * FROM djbus_take_wakeups(NULL, p_spares_own);
    END IF;
    -- A scheduler that took the lock for nothing would make a worker put off its own round, and one
    -- that failed to take it would keep trying for as long as a worker ran a chain.
    IF NOT p_spares_own THEN
        IF NOT EXISTS (SELECT FROM djbus_followup f WHERE f.id > 0)
            AND NOT EXISTS (SELECT FROM djbus_job j WHERE j.waits_on = 'after:')
            AND NOT EXISTS (SELECT FROM djbus_batchchange c WHERE c.id > 0)
        THEN
            RETURN;
        END IF;
    END IF;
    IF NOT pg_try_advisory_xact_lock(hashtext('djbus followups'), 0) THEN
        RETURN NEXT ('again', NULL, NULL, NULL, 0.004)::djbus_followup_result;
        RETURN;
    END IF;
    SELECT array_agg(f.id), array_agg(f.job_id), bool_or(f.is_failure)
    INTO taken, ended, has_failures FROM (
        SELECT id, job_id, cancel_above IS NOT NULL OR draft IS NOT NULL AS is_failure
        FROM djbus_followup WHERE coalesce(retry_at <= moment, true) ORDER BY id LIMIT 1000
    ) f;

    -- For one link of a chain, a look for a successor costs less than the call.
    IF ended IS NOT NULL AND (cardinality(ended) > 1 OR EXISTS (
        SELECT FROM djbus_job j WHERE j.waits_on = 'after:' || ended[1] AND j.dependencies = 0
    )) THEN
        PERFORM djbus_detach_successors(ended);
    END IF;
    IF has_failures THEN
        FOR followup IN
            SELECT f.id, f.job_id, f.cancel_above, f.draft AS handler FROM djbus_followup f
            WHERE f.id = ANY (taken) ORDER BY f.id
        LOOP
            IF followup.cancel_above IS NOT NULL THEN
                dependants := ARRAY(
                    SELECT d.job_id FROM djbus_dependency d
                    WHERE d.needs = followup.job_id AND d.job_id > followup.cancel_above
                    ORDER BY d.job_id LIMIT room
                );
                to_cancel := to_cancel || dependants;
                room := room - cardinality(dependants);
                INSERT INTO djbus_followup (job_id, cancel_above)
                SELECT followup.job_id,
                    coalesce(dependants[cardinality(dependants)], followup.cancel_above)
                WHERE room = 0;
            ELSIF followup.handler IS NULL THEN
                CONTINUE;
            ELSIF clock_timestamp() > moment + interval '100 ms' THEN
                remaining := remaining || followup.id;
            ELSIF has_met_lock AND djbus_has_unique_key(followup.handler) THEN
                put_off := put_off || followup.id;
            ELSE
                BEGIN
                    RETURN NEXT djbus_enqueue_callback(
                        followup.handler, followup.handler -> 'about', NULL
                    );
                EXCEPTION WHEN lock_not_available THEN
                    -- This follow-up goes to the back, so that the others get to be tried first.
                    has_met_lock := true;
                    INSERT INTO djbus_followup (job_id, draft, retry_at) VALUES (
                        followup.job_id, followup.handler, clock_timestamp() + interval '100 ms'
                    );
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
    IF to_cancel <> '{}' THEN
        -- A successor that was locked, and so is not yet detached, must not be cancelled.
        to_cancel := ARRAY(
            SELECT j.id FROM djbus_job j
            WHERE j.id = ANY (to_cancel) AND j.dependencies IS DISTINCT FROM 0
        );
        RETURN QUERY SELECT * FROM djbus_cancel_waiting(to_cancel, NULL, 'dependency');
    END IF;

    RETURN QUERY SELECT * FROM djbus_release_dependants(coalesce(ended, '{}'));
    IF EXISTS (SELECT FROM djbus_batchchange c WHERE c.id > 0) THEN
        RETURN QUERY SELECT * FROM djbus_update_batches();
    END IF;
END
$$;
