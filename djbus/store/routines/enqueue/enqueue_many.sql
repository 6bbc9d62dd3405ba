-- Insert many jobs that have no unique key, with ids rising in the order given.
-- Jobs that differ only in payload, labels and extras share one of `p_templates`, and `p_uses` has
-- each job's template number. Payloads, labels and extras come one to a line, which is safe because
-- JSON text holds no raw line break. Equal extras come once, and `p_extra_uses` has each job's line,
-- unless none has any. All the jobs join `p_batch`, if that is given.
-- Gives a row for each template, with its jobs' ids and the place of the first.
CREATE FUNCTION djbus_enqueue_many(
    p_templates json, p_uses integer[], p_payloads text, p_labels text, p_extras text,
    p_extra_uses integer[], p_batch bigint
) RETURNS TABLE (
    template integer, job_ids bigint[], enqueued timestamptz, place bigint, due_in float8
) LANGUAGE plpgsql SET search_path = {schema} SET jit = off SET enable_nestloop = off
SET work_mem = '32MB' AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    IF djbus_is_young('djbus_job_id_seq') THEN
        PERFORM djbus_restore_sequence('djbus_job');
    END IF;
    RETURN QUERY
    WITH templates AS MATERIALIZED (
        SELECT t.*, greatest(moment, t.run_after, moment + make_interval(secs => t.delay)) AS due
        FROM json_to_recordset(p_templates) AS t (
            number integer, task text, queue text, priority integer, max_attempts integer,
            keep float8, overrides text, run_after timestamptz, delay float8
        )
    ), extras AS MATERIALIZED (
        SELECT e.line::integer, e.parts ? 'blocked' AS is_blocked, e.parts ->> 'watcher' AS watcher,
            djbus_expiry_time(e.parts, moment) AS expires_at, e.parts -> 'limits' AS limits,
            e.parts -> 'on_failure' AS on_failure, e.parts -> 'after' AS after,
            e.parts -> 'facts' AS facts
        FROM (
            SELECT l.line, l.text::jsonb AS parts
            FROM string_to_table(p_extras, E'\n', '') WITH ORDINALITY l (text, line) OFFSET 0
        ) e
    ), jobs AS MATERIALIZED (
        SELECT nextval('djbus_job_id_seq') AS id, j.number, j.payload, j.labels, j.line
        FROM (
            SELECT unnest(p_uses) AS number, string_to_table(p_payloads, E'\n') AS payload,
                string_to_table(p_labels, E'\n', '') AS labels, unnest(p_extra_uses) AS line
        ) j
    ), inserted AS (
        INSERT INTO djbus_job (
            id, state, position, enqueued_at, run_at, claim, attempts, max_attempts, redrives,
            crashes, priority, task, queue, payload, overrides, labels, keep, watcher, expires_at,
            limits, order_key, on_failure, batch, dependencies, waits_on, facts
        )
        SELECT j.id,
            CASE WHEN e.is_blocked THEN 'blocked' WHEN t.due > moment THEN 'scheduled'
                ELSE 'ready' END,
            CASE WHEN e.is_blocked THEN 0
                WHEN t.due <= moment THEN djbus_queue_position(t.priority, 3, j.id, e.limits) END,
            moment, t.due, 0, 0, t.max_attempts, 0, 0, t.priority, t.task, t.queue, j.payload,
            t.overrides, j.labels::jsonb, make_interval(secs => t.keep), e.watcher, e.expires_at,
            e.limits, e.limits ->> 'order', e.on_failure, p_batch, jsonb_array_length(e.after),
            CASE WHEN e.is_blocked THEN 'after:' END, e.facts
        FROM jobs j JOIN templates t ON t.number = j.number LEFT JOIN extras e ON e.line = j.line
    ), inserted_dependencies AS (
        INSERT INTO djbus_dependency (job_id, rank, needs)
        SELECT j.id, a.n - 1, a.needs::bigint
        FROM jobs j JOIN extras e ON e.line = j.line,
            jsonb_array_elements(e.after) WITH ORDINALITY a (needs, n)
        WHERE e.after IS NOT NULL AND EXISTS (SELECT FROM extras x WHERE x.after IS NOT NULL)
    )
    SELECT t.number, used.ids, moment,
        CASE WHEN t.due <= moment THEN djbus_queue_position(t.priority, 3, used.first, e.limits) END,
        CASE WHEN t.due > moment THEN extract(epoch FROM t.due - moment)::float8 END
    FROM (
        -- The jobs of a template are of one task and options, so all or none have a fair key.
        SELECT number, array_agg(id) AS ids, min(id) AS first, min(line) AS line
        FROM jobs GROUP BY number
    ) used
    LEFT JOIN extras e ON e.line = used.line
    JOIN templates t ON t.number = used.number;
    IF p_batch IS NOT NULL THEN
        PERFORM djbus_count_members(p_batch, cardinality(p_uses));
    END IF;
END
$$;
