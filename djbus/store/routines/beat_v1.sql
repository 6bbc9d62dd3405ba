-- Register or renew a supervisor and its children, and remove the processes in `p_gone`.
-- A process that was written off simply registers anew. Gives the ids that had no row.
CREATE FUNCTION djbus_beat_v1(p_processes json, p_lease float8, p_gone text[])
RETURNS SETOF text LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    DELETE FROM djbus_process p WHERE p.id = ANY (p_gone);
    RETURN QUERY
    WITH written AS (
        INSERT INTO djbus_process AS p (
            id, supervisor, role, host, pid, revision, "group", queues, threads, draining, lease,
            started_at, beat_at
        )
        SELECT r.id, r.supervisor, r.role, r.host, r.pid, r.revision, r."group", r.queues,
            r.threads, r.draining, make_interval(secs => p_lease),
            moment - make_interval(secs => r.uptime), moment
        FROM json_to_recordset(p_processes) AS r (
            id text, supervisor text, role text, host text, pid integer, revision text,
            "group" text, queues jsonb, threads integer, draining boolean, uptime float8
        )
        ON CONFLICT (id) DO UPDATE SET beat_at = excluded.beat_at, draining = excluded.draining
        RETURNING p.id, p.xmax = 0 AS inserted
    )
    SELECT w.id FROM written w WHERE w.inserted;
END
$$;
