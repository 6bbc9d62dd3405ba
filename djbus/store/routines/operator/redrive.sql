-- Move dead jobs back to the end of their queue, or of `p_queue`, with a full set of attempts.
-- `p_edit` may give a new "payload", and "labels" and "limits" to go with it.
-- The claim number stays, so a worker that was written off before the job died is still fenced.
-- Jobs are inserted by unique key, as in `enqueue_each`, so that the two cannot deadlock.
--
-- A job stays dead if another holds its unique key. Its row then has that `holder`, the key in
-- `unique_name`, and no place. A delivery that died because its keys could not be built stays dead
-- too, unless the edit gives them, and gets no row.
-- `freed` is an ordered key that an edited job held, and may not have any more.
CREATE FUNCTION djbus_redrive(p_ids bigint[], p_queue text, p_edit jsonb)
RETURNS TABLE (job_id bigint, name text, place bigint, holder bigint, freed text, unique_name text)
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    ids bigint[] := ARRAY(
        SELECT d.id FROM djbus_deadjob d
        WHERE d.id = ANY (p_ids) AND (d.cause <> 'unfit_event' OR p_edit ? 'limits')
        ORDER BY d.id FOR UPDATE
    );
BEGIN
    RETURN QUERY
    WITH revived AS (
        INSERT INTO djbus_job AS j (
            id, {carried}, state, position, run_at, started_at, attempts, redrives, crashes, queue,
            payload, labels, watcher, limits, unique_key, order_key, on_failure
        )
        SELECT d.id, {d.carried}, 'ready', djbus_queue_position(d.priority, 3, n.serial, e.limits),
            clock_timestamp(), d.started_at, 0, d.redrives + 1, 0, coalesce(p_queue, d.queue),
            coalesce(p_edit ->> 'payload', d.payload),
            nullif(coalesce(p_edit -> 'labels', d.labels), 'null'), d.watcher,
            e.limits, e.limits ->> 'unique', e.limits ->> 'order', d.on_failure
        FROM (
            SELECT i.id, nextval('djbus_job_id_seq') AS serial FROM unnest(ids) i (id) OFFSET 0
        ) n
        JOIN djbus_deadjob d ON d.id = n.id AND d.id = ANY (ids),
            nullif(coalesce(p_edit -> 'limits', d.limits - 'chunk_most'), 'null') given (limits),
            -- The name of a chunk covers the queue and the priority for which it was worked out.
            -- Under that name, a moved item would take items from the queue that it has left.
            LATERAL (
                SELECT CASE WHEN given.limits ? 'chunk' AND (p_queue <> d.queue OR p_edit ? 'limits')
                THEN given.limits || jsonb_build_object('chunk', concat_ws(
                    '@', split_part(given.limits ->> 'chunk', '@', 1), d.priority,
                    coalesce(p_queue, d.queue)
                )) ELSE given.limits END
            ) e (limits)
        ORDER BY e.limits ->> 'unique' COLLATE "C", d.id
        -- `enqueue_unique` says why no target is named.
        ON CONFLICT DO NOTHING
        RETURNING j.id, j.queue, j.position
    ), gone AS (
        DELETE FROM djbus_deadjob d WHERE d.id = ANY (ARRAY(SELECT r.id FROM revived r))
        RETURNING d.order_key
    )
    SELECT r.id, r.queue, r.position, NULL::bigint,
        CASE WHEN p_edit IS NOT NULL THEN (SELECT min(g.order_key) FROM gone g) END, NULL::text
    FROM revived r;

    PERFORM djbus_count_members(m.batch, 0, 0, -m.jobs) FROM (
        SELECT j.batch, count(*) AS jobs FROM djbus_job j WHERE j.id = ANY (ids) GROUP BY j.batch
    ) m WHERE m.batch + 0 IS NOT NULL;

    FOR job_id, name, unique_name, holder IN
        SELECT d.id, d.queue, k.name, (SELECT j.id FROM djbus_job j WHERE j.unique_key = k.name)
        FROM djbus_deadjob d,
            LATERAL (SELECT coalesce(p_edit -> 'limits', d.limits) ->> 'unique') k (name)
        WHERE d.id = ANY (ids)
    LOOP
        IF EXISTS (SELECT FROM djbus_job j WHERE j.id = job_id) THEN
            RAISE unique_violation USING MESSAGE = format('A live job has the id %s too', job_id);
        ELSIF holder IS NULL THEN
            -- The holder has given up the key since the statement above.
            RETURN QUERY SELECT * FROM djbus_redrive(ARRAY[job_id], p_queue, p_edit);
        ELSE
            RETURN NEXT;
        END IF;
    END LOOP;
END
$$;
