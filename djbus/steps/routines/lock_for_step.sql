-- Lock a running job until the commit, so that no rescue can come between this check of its claim
-- and the write of a step. Gives null if the claim is fenced; else 'cancelled', 'paused' or 'ok'.
--
-- With `p_has_progressed`, the job gets its attempts back, and its crashes are forgotten.
-- The lock is not shared, since two threads of the job would then deadlock at that update.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_lock_for_step(
    p_job bigint, p_claim integer, p_has_progressed boolean = false, p_reads_pauses boolean = false
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    job record;
BEGIN
    SELECT j.attempts, j.crashes, j.cancelled_by, j.task, j.queue INTO job FROM djbus_job j
    -- `concat` keeps the planner from reading a whole partial index.
    WHERE j.id = p_job AND j.claim = p_claim AND concat(j.process) <> '' FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    IF p_has_progressed AND job.attempts + job.crashes > 0 THEN
        UPDATE djbus_job j SET attempts = 0, crashes = 0 WHERE j.id = p_job;
    END IF;
    IF job.cancelled_by IS NOT NULL THEN
        RETURN 'cancelled';
    END IF;
    IF p_reads_pauses THEN
        IF job.task = ANY (djbus_paused_tasks()) OR job.queue = ANY (djbus_paused_queues()) THEN
            RETURN 'paused';
        END IF;
    END IF;
    RETURN 'ok';
END
$$;
