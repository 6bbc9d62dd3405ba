-- A job by id, wherever it is. One statement sees one snapshot, so a job on the move is found.
CREATE FUNCTION djbus_find_job(p_id bigint) RETURNS TABLE (
    id bigint, state text, task text, queue text, priority smallint, payload text, overrides text,
    facts text, redrives integer, enqueued_at timestamptz, started_at timestamptz,
    last_started_at timestamptz, finished_at timestamptz, process text, result text, history text
) LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT r.id, r.state, r.task, r.queue, r.priority, coalesce(nullif(r.payload, ''), (
            SELECT djbus_delivery_payload(e) FROM djbus_publishedevent e WHERE e.id = r.event
        ), ''), r.overrides, r.facts::text, r.redrives, r.enqueued_at, r.started_at, r.claimed_at,
        r.finished_at, r.process, r.result, djbus_failure_history(p_id)
    FROM (
        SELECT j.id, j.state, j.task, j.queue, j.priority, j.payload, j.overrides, j.facts, j.redrives,
            j.enqueued_at, coalesce(j.started_at, j.claimed_at) AS started_at, j.claimed_at,
            NULL::timestamptz AS finished_at, j.process, NULL::text AS result, j.event
        FROM djbus_job j WHERE j.id = p_id
        UNION ALL
        SELECT f.id, f.outcome, f.task, f.queue, f.priority, f.payload, f.overrides, f.facts, f.redrives,
            f.enqueued_at, f.started_at, f.last_started_at, f.finished_at, f.process, f.result,
            f.event
        FROM djbus_finishedjob f WHERE f.id = p_id
        UNION ALL
        SELECT d.id, 'dead', d.task, d.queue, d.priority, d.payload, d.overrides, d.facts, d.redrives,
            d.enqueued_at, d.started_at, d.last_started_at, d.finished_at, d.process, NULL, d.event
        FROM djbus_deadjob d WHERE d.id = p_id
    ) r;
END
$$;
