-- Add these tallies to the figures of their task and revision. Only `roll_up` calls it.
CREATE FUNCTION djbus_roll_up_revisions(p_tallies djbus_tally[]) RETURNS void
LANGUAGE plpgsql {pinned} AS $$
BEGIN
    WITH attempts AS (
        SELECT t.id, t.at, t.task, t.revision COLLATE "C" AS revision, t.jobs, t.is_retry,
            t.run_bucket, t.run_seconds, t.outcome <> 'succeeded' AS has_failed
        FROM unnest(p_tallies) t
        WHERE t.outcome IN ('failed', 'dead') OR (t.outcome = 'succeeded' AND t.run_bucket >= 0)
    ), sums AS (
        SELECT task, revision, min(at) AS first_at, max(at) AS last_at,
            sum(jobs * (NOT has_failed)::integer) AS succeeded,
            sum(jobs * has_failed::integer) AS failed,
            sum(jobs * (NOT is_retry)::integer) AS first_attempts,
            sum(jobs * (has_failed AND NOT is_retry)::integer) AS first_failures,
            coalesce(sum(run_seconds) FILTER (WHERE NOT has_failed), 0) AS run_seconds,
            (array_agg(jobs ORDER BY id DESC) FILTER (WHERE NOT (has_failed AND is_retry)))[:200]
                AS counts,
            (array_agg(CASE WHEN has_failed THEN -1 ELSE run_bucket END ORDER BY id DESC)
                FILTER (WHERE NOT (has_failed AND is_retry)))[:200] AS marks
        FROM attempts GROUP BY task, revision
    ), histograms AS (
        SELECT task, revision, jsonb_object_agg(run_bucket, jobs) AS runs
        FROM (
            SELECT task, revision, run_bucket, sum(jobs) AS jobs FROM attempts
            WHERE NOT has_failed GROUP BY task, revision, run_bucket
        ) buckets GROUP BY task, revision
    )
    INSERT INTO djbus_taskrevision AS r (
        task, revision, first_at, last_at, succeeded, failed, first_attempts, first_failures,
        run_seconds, runs, latest
    )
    SELECT s.task, s.revision, s.first_at, s.last_at, s.succeeded, s.failed, s.first_attempts,
        s.first_failures, s.run_seconds, coalesce(h.runs, '{}'), to_jsonb(ARRAY(
            SELECT m.mark FROM unnest(s.marks, s.counts) m (mark, jobs),
                generate_series(1, m.jobs) LIMIT 200
        ))
    FROM sums s LEFT JOIN histograms h USING (task, revision)
    ON CONFLICT (task, revision) DO UPDATE SET
        last_at = greatest(r.last_at, excluded.last_at),
        succeeded = r.succeeded + excluded.succeeded, failed = r.failed + excluded.failed,
        first_attempts = r.first_attempts + excluded.first_attempts,
        first_failures = r.first_failures + excluded.first_failures,
        run_seconds = r.run_seconds + excluded.run_seconds,
        runs = r.runs || coalesce((
            SELECT jsonb_object_agg(e.key, e.value::bigint + coalesce((r.runs -> e.key)::bigint, 0))
            FROM jsonb_each(excluded.runs) e
        ), '{}'),
        latest = jsonb_path_query_array(excluded.latest || r.latest, '$[0 to 199]');
END
$$;
