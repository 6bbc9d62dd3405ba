-- For `finish_jobs`, which has locked these jobs: write the follow-ups for their batches,
-- dependants and `on_failure`. Gives the jobs that have dependants, and whether `run_followups` has
-- work.
-- It only inserts rows, so it waits for no one. Its caller has pinned the plans.
CREATE FUNCTION djbus_write_followups(
    p_outcome text, p_ids bigint[], p_addresses tid[], p_details jsonb, p_cause text,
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
            'payload', djbus_job_payload(j.payload, j.event),
            'about', jsonb_build_object(
                'job', j.id, 'task', j.task, 'outcome', p_outcome,
                'code', coalesce(p_details -> j.id::text ->> 0, p_cause, p_outcome),
                'error', p_details -> j.id::text ->> 1,
                'message', left(p_details -> j.id::text ->> 2, 2000)
            )
        )
        FROM djbus_job j WHERE j.ctid = ANY (p_addresses) AND NOT j.on_failure ? 'fired';
    END IF;

    IF p_needed THEN
        WITH inserted AS (
            INSERT INTO djbus_followup AS f (job_id, cancel_above)
            SELECT n.id, CASE WHEN p_outcome <> 'succeeded' THEN 0 END FROM unnest(p_ids) n (id)
            WHERE EXISTS (SELECT FROM djbus_dependency d WHERE d.needs = n.id OFFSET 0)
            RETURNING f.job_id
        )
        SELECT array_agg(n.job_id) INTO needed FROM inserted n;
    END IF;
    has_followups := p_members OR p_handlers OR needed IS NOT NULL;
END
$$;
