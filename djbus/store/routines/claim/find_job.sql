-- A job by id, wherever it is. One statement sees one snapshot, so a job on the move is found.
CREATE FUNCTION djbus_find_job(p_id bigint) RETURNS TABLE (
    id bigint, state text, task text, queue text, priority smallint, payload text, overrides text,
    facts text, redrives integer, enqueued_at timestamptz, started_at timestamptz,
    last_started_at timestamptz, finished_at timestamptz, process text, result text, failures text
) LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT r.id, r.state, r.task, r.queue, r.priority, djbus_job_payload(r.payload, r.event),
        r.overrides, r.facts::text, r.redrives, r.enqueued_at, r.started_at, r.claimed_at,
        r.finished_at, r.process, r.result, djbus_failure_history(p_id)
    FROM (
        SELECT j.id, {j.carried}, j.state, j.queue, j.payload, j.redrives, j.process,
            coalesce(j.started_at, j.claimed_at) AS started_at, j.claimed_at,
            NULL::timestamptz AS finished_at, NULL::text AS result
        FROM djbus_job j WHERE j.id = p_id
        UNION ALL
        SELECT f.id, {f.carried}, f.outcome, f.queue, f.payload, f.redrives, f.process,
            f.started_at, f.last_started_at, f.finished_at, f.result
        FROM djbus_finishedjob f WHERE f.id = p_id
        UNION ALL
        SELECT d.id, {d.carried}, 'dead', d.queue, d.payload, d.redrives, d.process,
            d.started_at, d.last_started_at, d.finished_at, NULL
        FROM djbus_deadjob d WHERE d.id = p_id
    ) r;
END
$$;
