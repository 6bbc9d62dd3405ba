-- Store events and make their deliveries; `events/fan_out.py` makes `p_events` and reads the rows.
-- If `p_roster` is out of date it writes nothing, and gives one row with no entry.
--
-- An event whose id is taken is left out, after waiting for the transaction that is taking it.
-- Numbers rise in the order given, but the events go in by id, so two calls cannot deadlock.
-- Relays take turns, which keeps the order of an outbox; their events are not pruned before
-- `relayed` has said that the outbox no longer has them.
CREATE FUNCTION djbus_publish_v1(p_roster text, p_events jsonb, p_outbox text)
RETURNS TABLE (entry bigint, published float8, made json) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    one record;
    draft jsonb;
    job record;
    jobs jsonb;
    results json[];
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
                SELECT coalesce(jsonb_agg(jsonb_build_array(d -> 'task', nextval('djbus_job_id_seq'))), '[]')
                FROM jsonb_array_elements(e.body -> 'drafts') d
            ) AS jobs
            FROM jsonb_array_elements(p_events) WITH ORDINALITY e (body, n)
        )
        SELECT * FROM numbered ORDER BY body ->> 'id' COLLATE "C", n
    LOOP
        INSERT INTO djbus_publishedevent (
            id, event_id, topic, payload, headers, published_at, replayed_from, deliveries,
            kept_from, outbox
        ) VALUES (
            one.number, one.body ->> 'id', one.body ->> 'topic', one.body ->> 'payload',
            one.body ->> 'headers', coalesce((one.body ->> 'published_at')::timestamptz, moment),
            one.body ->> 'replayed_from', one.jobs, CASE WHEN p_outbox IS NULL THEN moment END,
            p_outbox
        )
        ON CONFLICT (event_id) DO NOTHING RETURNING extract(epoch FROM published_at) INTO published;
        CONTINUE WHEN NOT FOUND;

        jobs := one.jobs;
        results := '{}';
        FOR i IN 0 .. jsonb_array_length(jobs) - 1 LOOP
            draft := one.body -> 'drafts' -> i;
            job := djbus_enqueue_v1(
                draft ->> 'task', draft ->> 'queue', (draft -> 'priority')::integer,
                (draft -> 'max_attempts')::integer, (draft ->> 'keep')::float8,
                draft ->> 'overrides', NULL, (draft ->> 'delay')::float8, draft ->> 'payload',
                draft ->> 'labels', draft ->> 'extras', (jobs -> i -> 1)::bigint, one.number
            );
            IF job.twin IS NOT NULL THEN
                jobs := jsonb_set(jobs, ARRAY[i::text, '1'], to_jsonb(job.job_id));
            ELSIF draft ->> 'fault' IS NOT NULL THEN
                PERFORM djbus_stillborn_v1(job.job_id, draft ->> 'fault');
                job.place := NULL;
            END IF;
            results := results || json_build_array(
                job.job_id, draft -> 'task', coalesce(job.twin, draft ->> 'queue'), job.place,
                job.due_in, job.twin IS NOT NULL, draft -> 'fault'
            );
        END LOOP;
        IF jobs <> one.jobs THEN
            UPDATE djbus_publishedevent SET deliveries = jobs WHERE id = one.number;
        END IF;
        entry := one.n;
        made := to_json(results);
        RETURN NEXT;
    END LOOP;
END
$$;
