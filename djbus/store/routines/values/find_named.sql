-- For each name, the newest job that has it as a label, and the value stored under it, if any.
-- One statement sees one snapshot, so a job on the move is found, and agrees with its value.
--
-- `is_stale` says that the value is older than the job, or than the job's latest redrive.
CREATE FUNCTION djbus_find_named(p_names text[], p_prefix text) RETURNS TABLE (
    name text, job_id bigint, state text, finished_at timestamptz, result text, facts text,
    value bytea, value_of bigint, is_stale boolean
) LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT n.name, r.id, r.state, r.finished_at, r.result, r.facts::text, v.value, v.job_id,
        coalesce(v.stored_at < CASE WHEN r.redrives > 0 THEN r.run_at ELSE r.enqueued_at END, false)
    FROM unnest(p_names) n (name)
    LEFT JOIN LATERAL (
        SELECT s.value, s.job_id, s.stored_at FROM djbus_storedvalue s
        WHERE s.key = p_prefix || n.name OFFSET 0
    ) v ON true
    LEFT JOIN LATERAL (
        SELECT j.id, j.state, j.redrives, j.run_at, j.enqueued_at, NULL::jsonb AS facts,
            NULL::timestamptz AS finished_at, NULL::text AS result
        FROM djbus_job j WHERE (j.labels ->> 'celery_id') COLLATE "C" = n.name
            AND j.labels ->> 'celery_id' IS NOT NULL
        UNION ALL
        SELECT f.id, f.outcome, f.redrives, f.run_at, f.enqueued_at, f.facts, f.finished_at, f.result
        FROM djbus_finishedjob f WHERE (f.labels ->> 'celery_id') COLLATE "C" = n.name
            AND f.labels ->> 'celery_id' IS NOT NULL
        UNION ALL
        SELECT d.id, 'dead', d.redrives, d.run_at, d.enqueued_at, d.facts, d.finished_at, NULL
        FROM djbus_deadjob d WHERE (d.labels ->> 'celery_id') COLLATE "C" = n.name
            AND d.labels ->> 'celery_id' IS NOT NULL
        ORDER BY 1 DESC LIMIT 1
    ) r ON true;
END
$$;
