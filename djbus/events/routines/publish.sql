-- Store events and make their deliveries; `events/fan_out.py` makes `p_events` and reads the rows.
-- There is a row for each delivery, and one with nothing `made` for an event that has none.
-- If `p_roster` is out of date it writes nothing, and gives one row with no entry.
--
-- An event whose id is taken is left out, after waiting for the transaction that is taking it.
-- Numbers rise in the order given. But the events go in by id, and then the jobs by unique key,
-- so two calls cannot deadlock. Jobs with the same key go in as given, which decides who wins.
-- Relays take turns, which keeps the order of an outbox; their events are not pruned before
-- `record_relay` has said that the outbox no longer has them.
CREATE FUNCTION djbus_publish(p_roster text, p_events jsonb, p_outbox text)
RETURNS TABLE (entry bigint, slot bigint, published float8, made json)
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    one record;
    draft jsonb;
    job record;
BEGIN
    IF p_roster <> coalesce((SELECT r.digest FROM djbus_roster r WHERE r.id = 1), '') THEN
        RETURN NEXT;
        RETURN;
    END IF;
    IF p_outbox IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(hashtext('djbus outbox'), 0);
    END IF;

    FOR one IN
        WITH numbered AS MATERIALIZED (
            SELECT e.body, e.n, nextval('djbus_publishedevent_id_seq') AS number, (
                SELECT coalesce(
                    jsonb_agg(jsonb_build_array(d -> 'task', nextval('djbus_job_id_seq'))), '[]'
                )
                FROM jsonb_array_elements(e.body -> 'drafts') d
            ) AS jobs
            FROM jsonb_array_elements(p_events) WITH ORDINALITY e (body, n)
        ), stored AS (
            INSERT INTO djbus_publishedevent (
                id, event_id, topic, payload, headers, published_at, replayed_from, deliveries,
                kept_from, outbox
            )
            SELECT e.number, e.body ->> 'id', e.body ->> 'topic', e.body ->> 'payload',
                e.body ->> 'headers', coalesce((e.body ->> 'published_at')::timestamptz, moment),
                e.body ->> 'replayed_from', e.jobs, CASE WHEN p_outbox IS NULL THEN moment END,
                p_outbox
            FROM numbered e ORDER BY e.body ->> 'id' COLLATE "C", e.n
            ON CONFLICT (event_id) DO NOTHING RETURNING id, published_at
        )
        SELECT e.n, e.number, s.published_at, d.draft, d.i - 1 AS i,
            (e.jobs -> (d.i::integer - 1) -> 1)::bigint AS job_id
        FROM numbered e JOIN stored s ON s.id = e.number
        LEFT JOIN jsonb_array_elements(e.body -> 'drafts') WITH ORDINALITY d (draft, i) ON true
        ORDER BY (d.draft ->> 'extras')::jsonb -> 'limits' ->> 'unique' COLLATE "C", e.n, d.i
    LOOP
        entry := one.n;
        slot := one.i;
        published := extract(epoch FROM one.published_at);
        made := NULL;
        draft := one.draft;
        IF draft IS NOT NULL THEN
            job := djbus_enqueue(
                draft ->> 'task', draft ->> 'queue', (draft -> 'priority')::integer,
                (draft -> 'max_attempts')::integer, (draft ->> 'keep')::float8,
                draft ->> 'overrides', NULL, (draft ->> 'delay')::float8, draft ->> 'payload',
                draft ->> 'labels', draft ->> 'extras', one.job_id, one.number
            );
            IF job.twin IS NOT NULL THEN
                UPDATE djbus_publishedevent SET deliveries =
                    jsonb_set(deliveries, ARRAY[one.i::text, '1'], to_jsonb(job.job_id))
                WHERE id = one.number;
            ELSIF draft ->> 'fault' IS NOT NULL THEN
                PERFORM djbus_fail_undeliverable(job.job_id, draft ->> 'fault');
                job.place := NULL;
            END IF;
            made := json_build_array(
                job.job_id, draft -> 'task', coalesce(job.twin, draft ->> 'queue'), job.place,
                job.due_in, job.twin IS NOT NULL, draft -> 'fault'
            );
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
