-- A step of the sweep over the jobs that have logs, in order of id. It deletes those of jobs that
-- went without them, as when 0.1.0 pruned them. Gives the next `p_above`, or 0 at the end.
CREATE FUNCTION djbus_sweep_logs(p_above bigint) RETURNS bigint LANGUAGE plpgsql {pinned} AS $$
DECLARE
    jobs bigint[] := ARRAY(
        SELECT l.job_id FROM djbus_joblog l WHERE l.job_id > p_above ORDER BY l.job_id LIMIT 1000
    );
BEGIN
    IF jobs <> '{}' THEN
        PERFORM djbus_delete_logs(jobs);
    END IF;
    RETURN coalesce(jobs[1000], 0);
END
$$;
