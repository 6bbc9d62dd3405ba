-- For `finish_jobs`, which has locked these jobs: leave word for their batches, their dependants and
-- their `on_failure`. Gives the jobs that others came after, and whether `run_followups` has work.
-- It writes only new rows, so it waits for no one. Its caller has pinned the plans.
CREATE FUNCTION djbus_write_followups(
    p_outcome text, p_ids bigint[], p_addresses tid[], p_notes jsonb, p_cause text,
    p_members boolean, p_handlers boolean, p_needed boolean,
    OUT needed bigint[], OUT has_followups boolean
) LANGUAGE plpgsql AS $$
BEGIN
    IF p_members THEN
        PERFORM djbus_count_members(
            m.batch, 0, m.jobs * (p_outcome = 'succeeded')::integer,
            m.jobs * (p_outcome = 'dead')::integer,
            m.jobs * (p_outcome NOT IN ('succeeded', 'dead'))::integer
        ) FROM (
            SELECT j.batch, count(*) AS jobs FROM djbus_job j WHERE j.ctid = ANY (p_addresses)
            GROUP BY j.batch
        ) m WHERE m.batch + 0 IS NOT NULL;
    END IF;

    IF p_handlers THEN
        INSERT INTO djbus_followup (job_id, draft)
        SELECT j.id, j.on_failure || jsonb_build_object(
            'payload', coalesce(nullif(j.payload, ''), (
                SELECT djbus_delivery_payload(e) FROM djbus_publishedevent e WHERE e.id = j.event
            )),
            'about', jsonb_build_object(
                'job', j.id, 'task', j.task, 'outcome', p_outcome,
                'code', coalesce(p_notes -> j.id::text ->> 0, p_cause, p_outcome),
                'error', p_notes -> j.id::text ->> 1,
                'message', left(p_notes -> j.id::text ->> 2, 2000)
            )
        )
        FROM djbus_job j WHERE j.ctid = ANY (p_addresses) AND NOT j.on_failure ? 'fired';
    END IF;

    IF p_needed THEN
        WITH noted AS (
            INSERT INTO djbus_followup (job_id, cancel_above)
            SELECT n.id, CASE WHEN p_outcome <> 'succeeded' THEN 0 END FROM unnest(p_ids) n (id)
            WHERE EXISTS (SELECT FROM djbus_dependency d WHERE d.needs = n.id OFFSET 0)
            RETURNING job_id
        )
        SELECT array_agg(n.job_id) INTO needed FROM noted n;
    END IF;
    has_followups := p_members OR p_handlers OR needed IS NOT NULL;
END
$$;
