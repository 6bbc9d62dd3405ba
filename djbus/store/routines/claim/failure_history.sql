-- A job's failures, oldest first. Only the newest 20 bring their tracebacks, which bounds the
-- size for a job on its thousandth attempt.
CREATE FUNCTION djbus_failure_history(p_id bigint) RETURNS text
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN (
        SELECT json_agg(json_build_array(
            f.error_class, CASE WHEN f.age <= 20 THEN f.traceback ELSE left(f.message, 200) END,
            f.process, f.spent, f.redrives, extract(epoch FROM f.started_at)
        ) ORDER BY f.claim)
        FROM (
            SELECT e.claim, e.error_class, e.traceback, e.message, e.process, e.spent, e.redrives,
                e.started_at, row_number() OVER (ORDER BY e.claim DESC) AS age
            FROM djbus_failedevent e WHERE e.job_id = p_id
        ) f
    );
END
$$;
