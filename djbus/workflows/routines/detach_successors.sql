-- Free the successors of those of these jobs that have ended. `enqueue_unique` makes successors.
-- Unlike a dependant, a successor runs however that job ends, and does not get its result. So it
-- loses its dependency here, and `release_dependants` then finds that it waits for nothing.
-- One that is locked is left to `recheck_dependants`. Its caller has pinned the plans.
CREATE FUNCTION djbus_detach_successors(p_ended bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    successors bigint[] := ARRAY(
        SELECT successor.id FROM unnest(p_ended) n (id), LATERAL (
            SELECT j.id FROM djbus_job j
            WHERE j.waits_on = 'after:' || n.id AND j.dependencies = 0
                AND NOT EXISTS (SELECT FROM djbus_job live WHERE live.id = n.id OFFSET 0)
            FOR UPDATE SKIP LOCKED
        ) successor
    );
BEGIN
    IF successors <> '{}' THEN
        DELETE FROM djbus_dependency d WHERE d.job_id = ANY (successors);
        UPDATE djbus_job j SET waits_on = 'after:', dependencies = NULL
        WHERE j.id = ANY (successors);
    END IF;
END
$$;
