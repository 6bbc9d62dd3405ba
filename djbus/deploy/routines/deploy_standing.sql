-- For each of these runs, the job that stands for it, of its own and its continuations: a dead one,
-- else one that has not ended, else one that ended without success, else the last to succeed.
-- So the state is 'succeeded' only if that of every job is.
-- A continuation with no job stands for `on_commit` hooks that are running. It lapses, in case
-- their process has died.
CREATE FUNCTION djbus_deploy_standing(p_runs bigint[])
RETURNS TABLE (run bigint, job bigint, state text, outcome text, finished_at timestamptz)
LANGUAGE plpgsql STABLE SET search_path = {schema} SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT ON (r.id) r.id, part.job_id, known.state, part.outcome, part.finished_at
    FROM djbus_deploytaskrun r,
        LATERAL (
            SELECT r.job_id, r.outcome, r.finished_at
            UNION ALL
            SELECT c.job_id, c.outcome, c.finished_at FROM djbus_deploytaskrun c
            WHERE c.key = r.key AND c.occasion = 'continuation of ' || r.job_id
                AND (c.job_id IS NOT NULL OR c.at > clock_timestamp() - interval '5 minutes')
        ) part,
        LATERAL (
            SELECT CASE WHEN part.job_id IS NULL THEN 'running'
            WHEN part.outcome = 'succeeded' THEN part.outcome ELSE (
                SELECT coalesce(min(f.state), part.outcome) FROM djbus_find_job(part.job_id) f
            ) END AS state OFFSET 0
        ) known
    WHERE r.id = ANY (p_runs)
    ORDER BY r.id,
        CASE WHEN known.state = 'dead' THEN 0 WHEN known.state = 'running' THEN 1
            WHEN known.state IN ('cancelled', 'discarded', 'expired') THEN 3
            WHEN known.state = 'succeeded' THEN 4 ELSE 2 END,
        part.finished_at DESC, part.job_id DESC NULLS LAST;
END
$$;
