-- Move dead jobs back to the end of their queue, or of `p_queue`, with a full set of attempts.
-- `p_edit` may give a new "payload", and "labels" and "limits" to go with it.
-- The claim number stays, so a worker that was written off before the job died is still fenced.
-- A job whose unique key another holds stays dead: its row has that `twin` and no place.
-- `freed` is an ordered key that the job held, and may not have any more.
CREATE FUNCTION djbus_redrive_v1(p_ids bigint[], p_queue text, p_edit jsonb)
RETURNS TABLE (job_id bigint, name text, place bigint, twin bigint, freed text)
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    ids bigint[] := ARRAY(
        SELECT d.id FROM djbus_deadjob d WHERE d.id = ANY (p_ids) ORDER BY d.id FOR UPDATE
    );
BEGIN
    RETURN QUERY
    WITH revived AS (
        INSERT INTO djbus_job AS j (
            id, state, position, enqueued_at, run_at, started_at, claim, attempts, max_attempts,
            redrives, crashes, priority, task, queue, payload, overrides, labels, keep, watcher,
            limits, unique_key, order_key
        )
        SELECT d.id, 'ready', djbus_position_v1(d.priority, 3, nextval('djbus_job_id_seq')),
            d.enqueued_at, clock_timestamp(), d.started_at, d.claim, 0, d.max_attempts,
            d.redrives + 1, 0, d.priority, d.task, coalesce(p_queue, d.queue),
            coalesce(p_edit ->> 'payload', d.payload), d.overrides,
            nullif(coalesce(p_edit -> 'labels', d.labels), 'null'), d.keep, d.watcher,
            e.limits, e.limits ->> 'unique', e.limits ->> 'order'
        FROM (SELECT * FROM djbus_deadjob WHERE id = ANY (ids) ORDER BY id) d,
            nullif(coalesce(p_edit -> 'limits', d.limits), 'null') e (limits)
        ON CONFLICT (unique_key) WHERE unique_key IS NOT NULL DO NOTHING
        RETURNING j.id, j.queue, j.position
    ), gone AS (
        DELETE FROM djbus_deadjob d WHERE d.id = ANY (ARRAY(SELECT id FROM revived))
        RETURNING d.order_key
    )
    SELECT r.id, r.queue, r.position, NULL::bigint,
        CASE WHEN p_edit IS NOT NULL THEN (SELECT min(order_key) FROM gone) END
    FROM revived r;

    RETURN QUERY
    SELECT d.id, d.queue, NULL::bigint, coalesce((
        SELECT j.id FROM djbus_job j
        WHERE j.unique_key = coalesce(p_edit -> 'limits', d.limits) ->> 'unique'
    ), 0), NULL::text
    FROM djbus_deadjob d WHERE d.id = ANY (ids);
END
$$;
