-- The state of each of these jobs, null if it has no row, with its [done, total, note].
-- While no worker reports on a job, its latest `each` gives those.
-- A worker of the first release leaves secrets in a note, so its job comes with what tells them.
CREATE FUNCTION djbus_stream_states(p_ids bigint[])
RETURNS TABLE (job_id bigint, job_state text, report text, task text, payload text, declared text)
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT n.id, coalesce(
        j.state, (SELECT f.outcome FROM djbus_finishedjob f WHERE f.id = n.id),
        (SELECT 'dead' FROM djbus_deadjob d WHERE d.id = n.id)
    ), coalesce((SELECT p.progress ->> n.id::text FROM djbus_process p WHERE p.id = j.process), (
        SELECT jsonb_build_array(
            (s.detail -> 'done')::bigint + jsonb_array_length(s.detail -> 'skipped'),
            s.detail -> 'total'
        )::text
        FROM djbus_step s WHERE s.job_id = n.id AND s.kind = 'each' AND s.state <> 'caught'
        ORDER BY s.claim DESC, s.number DESC LIMIT 1
    )), unscrubbed.*
    FROM unnest(p_ids) n (id) LEFT JOIN LATERAL (
        SELECT j.state, j.process, j.task, j.payload, j.event FROM djbus_job j
        WHERE j.id = n.id OFFSET 0
    ) j ON true LEFT JOIN LATERAL (
        SELECT j.task::text, djbus_job_payload(j.payload, j.event), (
            SELECT d.definition::text FROM djbus_declaration d
            WHERE d.kind = 'parameters' AND d.key = j.task AND d.in_force
        )
        FROM djbus_process p
        WHERE p.id = j.process AND p.routines IS NULL AND p.progress -> n.id::text ->> 2 <> ''
        OFFSET 0
    ) unscrubbed ON true;
END
$$;
