-- A step of the sweep over the jobs that have steps, in order of id. It does what the routines of
-- 0.1.0 leave undone: wakes a job whose event they published, and deletes the steps of a job that
-- they pruned. Gives the next `p_above`, or 0 at the end.
CREATE FUNCTION djbus_sweep_steps(p_above bigint) RETURNS bigint LANGUAGE plpgsql {pinned} AS $$
DECLARE
    jobs bigint[] := ARRAY(
        WITH RECURSIVE walk (id) AS (
            SELECT p_above
            UNION ALL
            SELECT (SELECT s.job_id FROM djbus_step s WHERE s.job_id > w.id ORDER BY s.job_id LIMIT 1)
            FROM walk w WHERE w.id IS NOT NULL
        )
        SELECT w.id FROM walk w WHERE w.id > p_above LIMIT 200
    );
BEGIN
    IF jobs = '{}' THEN
        RETURN 0;
    END IF;
    PERFORM djbus_delete_steps(ARRAY(
        SELECT n.id FROM unnest(jobs) n (id) WHERE coalesce(
            (SELECT f.id FROM djbus_finishedjob f WHERE f.id = n.id),
            (SELECT j.id FROM djbus_job j WHERE j.id = n.id),
            (SELECT d.id FROM djbus_deadjob d WHERE d.id = n.id)
        ) IS NULL
    ));
    INSERT INTO djbus_wakeup (job_id)
    SELECT DISTINCT w.job_id FROM djbus_eventwait w
    WHERE w.job_id = ANY (jobs) AND EXISTS (
        SELECT FROM djbus_publishedevent e WHERE e.topic = w.topic OFFSET 0
    );
    RETURN CASE WHEN cardinality(jobs) = 200 THEN jobs[200] ELSE 0 END;
END
$$;
