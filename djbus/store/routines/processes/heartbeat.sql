-- Register or renew a supervisor and its children, and remove the processes in `p_gone`.
-- A process that was written off simply registers anew. Gives the ids that had no row.
-- A new process is quiet if the last one of its slot is, so that one's row is deleted afterwards.
CREATE FUNCTION djbus_heartbeat(p_processes json, p_lease float8, p_gone text[])
RETURNS SETOF text LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    RETURN QUERY
    WITH written AS (
        INSERT INTO djbus_process AS p (
            id, supervisor, role, host, pid, revision, "group", queues, threads, ready, draining,
            condition, setup, attempts, memory, job_rate, failure_rate, lease, started_at, beat_at,
            routines, slot, restarts, wish, wished_by
        )
        SELECT r.id, r.supervisor, r.role, r.host, r.pid, r.revision, r."group", r.queues,
            r.threads, r.ready, r.draining, r.condition, r.setup, r.attempts, r.memory,
            r.job_rate, r.failure_rate,
            make_interval(secs => p_lease), moment - make_interval(secs => r.uptime), moment,
            '{set}', r.slot, r.restarts,
            CASE WHEN coalesce(former.is_quiet, r.quiet) THEN 'quiet' END, former.quieted_by
        FROM json_to_recordset(p_processes) AS r (
            id text, supervisor text, role text, host text, pid integer, revision text,
            "group" text, queues jsonb, threads integer, ready boolean, draining boolean,
            condition text, setup jsonb, attempts bigint,
            memory bigint, job_rate float8, failure_rate float8, uptime float8,
            slot text, restarts jsonb, quiet boolean
        ) LEFT JOIN LATERAL (
            -- An order to stop has overwritten any order to be quiet, which the supervisor knows.
            SELECT nullif(coalesce(f.wish, ''), 'stop') = 'quiet' AS is_quiet,
                CASE WHEN f.wish = 'quiet' THEN f.wished_by END AS quieted_by
            FROM djbus_process f
            WHERE NOT EXISTS (SELECT FROM djbus_process own WHERE own.id = r.id)
                AND f.supervisor = r.supervisor AND f.slot = r.slot
            ORDER BY f.started_at DESC LIMIT 1
        ) former ON true
        ON CONFLICT (id) DO UPDATE SET
            beat_at = excluded.beat_at, ready = excluded.ready, draining = excluded.draining,
            condition = excluded.condition, attempts = excluded.attempts,
            memory = excluded.memory, job_rate = excluded.job_rate,
            failure_rate = excluded.failure_rate, restarts = excluded.restarts
        RETURNING p.id, p.role, p.revision, p.started_at, p.xmax = 0 AS inserted
    ), released AS (
        INSERT INTO djbus_release (at, revision)
        SELECT greatest(w.started_at, (SELECT r.at FROM djbus_release r ORDER BY r.id DESC LIMIT 1)),
            w.revision
        FROM written w
        WHERE w.inserted AND w.role = 'supervisor' AND w.revision <> '' AND NOT EXISTS (
            SELECT FROM (
                SELECT r.revision, r.at, r.withdrawn FROM djbus_release r ORDER BY r.id DESC LIMIT 1
            ) newest
            -- A host that was only cut off undoes the mark of its withdrawal.
            WHERE newest.revision = w.revision
                OR (newest.at > w.started_at AND newest.withdrawn IS DISTINCT FROM w.revision)
        )
    )
    SELECT w.id FROM written w WHERE w.inserted;
    DELETE FROM djbus_process p WHERE p.id = ANY (p_gone);
    PERFORM djbus_mark_return();
END
$$;
