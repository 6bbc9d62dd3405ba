-- Running jobs whose process is dead or missing. It gives none until the server has been up for a
-- lease, because before that no process has had the chance to send a heartbeat.
-- It scans the index only between the names of live processes, so their many jobs cost it nothing.
-- A dead process's row is deleted only once it has no job left, so the rescue can record its
-- revision. That of a draining supervisor outlasts its children's, for `draining_hosts`.
CREATE FUNCTION djbus_orphaned_jobs(p_lease float8, p_limit integer)
RETURNS TABLE (
    job_id bigint, claim integer, task text, attempt integer, crashes smallint,
    max_attempts integer, runs_once boolean, overrides text, queue text, labels text,
    facts text, process text, revision text
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    IF pg_postmaster_start_time() > moment - make_interval(secs => p_lease) THEN
        RETURN;
    END IF;

    DELETE FROM djbus_process p WHERE p.id = ANY (ARRAY(
        SELECT d.id FROM djbus_process d
        WHERE d.beat_at + d.lease < moment AND (
            SELECT j.claimed_at FROM djbus_job j WHERE j.state = 'running' AND j.process = d.id
            ORDER BY j.claimed_at LIMIT 1
        ) IS NULL AND NOT (
            d.draining AND EXISTS (SELECT FROM djbus_process c WHERE c.supervisor = d.id)
        )
        FOR UPDATE SKIP LOCKED
    ));

    RETURN QUERY
    WITH living AS (
        SELECT p.id FROM djbus_process p
        WHERE greatest(p.beat_at, pg_postmaster_start_time()) + p.lease >= moment
        -- Process names are ASCII, so every one of them sorts below this.
        UNION ALL SELECT E'\x7f'
    ), gaps AS (
        SELECT lag(l.id, 1, '') OVER (ORDER BY l.id) AS low, l.id AS high FROM living l
    )
    SELECT o.id, o.claim, o.task, o.attempts + 1, o.crashes, o.max_attempts,
        o.limits ? 'once' IS TRUE, o.overrides, o.queue, o.labels::text, o.facts::text, o.process,
        coalesce((SELECT p.revision FROM djbus_process p WHERE p.id = o.process), '')
    FROM gaps g, LATERAL (
        SELECT {j.job_columns} FROM djbus_job j
        WHERE j.state = 'running' AND j.process > g.low AND j.process < g.high
        ORDER BY j.process, j.claimed_at LIMIT p_limit
    ) o
    LIMIT p_limit;
END
$$;
