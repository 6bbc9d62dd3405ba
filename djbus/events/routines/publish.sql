-- Store events and enqueue their deliveries. `events/publishing.py` makes `p_events` and reads the
-- rows: one for each delivery, and one whose `made` is null for an event that has no delivery.
-- If a job waits on one of the topics, a last row has the `entry` 0, and as its `slot` the `Wakeup`
-- for the caller to take after the commit.
-- If `p_digest` is not that of the subscribers in force, it writes nothing and gives one empty row.
--
-- An event whose id is taken is left out, after waiting for the transaction that is taking it.
-- Events and jobs are numbered in the order given. But events are inserted by id, and then jobs by
-- unique key, so two calls cannot deadlock. Jobs with the same key are inserted in the order given.
-- Relays take turns, which keeps the order of an outbox. A relayed event is not pruned until
-- `record_relay` has said that the outbox no longer has it, or it could be published twice.
CREATE FUNCTION djbus_publish(p_digest text, p_events jsonb, p_outbox text)
RETURNS TABLE (entry bigint, slot bigint, published float8, made json)
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    delivery record;
    job_row jsonb;
    job record;
BEGIN
    IF p_digest <> coalesce((SELECT r.digest FROM djbus_roster r WHERE r.id = 1), '') THEN
        RETURN NEXT;
        RETURN;
    END IF;
    IF p_outbox IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(hashtext('djbus outbox'), 0);
    END IF;
    IF djbus_is_young('djbus_job_id_seq') THEN
        PERFORM djbus_restore_sequence('djbus_job');
    END IF;
    IF djbus_is_young('djbus_publishedevent_id_seq') THEN
        PERFORM djbus_restore_sequence('djbus_publishedevent');
    END IF;

    FOR delivery IN
        WITH numbered AS MATERIALIZED (
            SELECT e.body, e.entry, nextval('djbus_publishedevent_id_seq') AS number, (
                SELECT coalesce(jsonb_agg(
                    jsonb_build_array(d.value -> 'task', nextval('djbus_job_id_seq'))
                ), '[]')
                FROM jsonb_array_elements(e.body -> 'drafts') d
            ) AS jobs
            FROM jsonb_array_elements(p_events) WITH ORDINALITY e (body, entry)
        ), stored AS (
            INSERT INTO djbus_publishedevent AS event (
                id, event_id, topic, payload, headers, published_at, replayed_from, deliveries,
                kept_from, outbox, labels, due_at
            )
            SELECT e.number, e.body ->> 'id', e.body ->> 'topic', e.body ->> 'payload',
                e.body ->> 'headers', coalesce((e.body ->> 'published_at')::timestamptz, moment),
                e.body ->> 'replayed_from', e.jobs, CASE WHEN p_outbox IS NULL THEN moment END,
                p_outbox, e.body -> 'labels', moment + make_interval(secs => (e.body ->> 'delay')::float8)
            FROM numbered e ORDER BY e.body ->> 'id' COLLATE "C", e.entry
            -- `enqueue_unique` says why no target is named.
            ON CONFLICT DO NOTHING RETURNING event.id, event.published_at
        )
        SELECT e.entry, e.number, s.published_at, d.job_row, d.rank - 1 AS slot,
            (e.jobs -> (d.rank::integer - 1) -> 1)::bigint AS job_id
        FROM numbered e LEFT JOIN stored s ON s.id = e.number
        LEFT JOIN jsonb_array_elements(e.body -> 'drafts') WITH ORDINALITY d (job_row, rank)
            ON s.id IS NOT NULL
        ORDER BY (d.job_row ->> 'extras')::jsonb #>> '{limits,unique}' COLLATE "C", e.entry, d.rank
    LOOP
        IF delivery.published_at IS NULL THEN
            -- An event that was left out for its number, and not for its id, would be lost.
            IF EXISTS (SELECT FROM djbus_publishedevent e WHERE e.id = delivery.number) THEN
                RAISE unique_violation USING MESSAGE = format(
                    'djbus_publishedevent_id_seq gave %s, which is taken', delivery.number
                );
            END IF;
            CONTINUE;
        END IF;
        entry := delivery.entry;
        slot := delivery.slot;
        published := extract(epoch FROM delivery.published_at);
        made := NULL;
        job_row := delivery.job_row;
        IF job_row IS NOT NULL THEN
            job := djbus_enqueue(
                job_row ->> 'task', job_row ->> 'queue', (job_row -> 'priority')::integer,
                (job_row -> 'max_attempts')::integer, (job_row ->> 'keep')::float8,
                job_row ->> 'overrides', NULL, (job_row ->> 'delay')::float8,
                job_row ->> 'payload', job_row ->> 'labels', job_row ->> 'extras',
                delivery.job_id, delivery.number
            );
            IF job.holder_queue IS NOT NULL THEN
                UPDATE djbus_publishedevent SET deliveries =
                    jsonb_set(deliveries, ARRAY[delivery.slot::text, '1'], to_jsonb(job.job_id))
                WHERE id = delivery.number;
            ELSIF job_row ->> 'fault' IS NOT NULL THEN
                PERFORM djbus_fail_undeliverable(job.job_id, job_row ->> 'fault');
                job.place := NULL;
            END IF;
            made := json_build_array(
                job.job_id, job_row -> 'task', coalesce(job.holder_queue, job_row ->> 'queue'),
                job.place, job.due_in, job.holder_queue IS NOT NULL, job_row -> 'fault'
            );
        END IF;
        RETURN NEXT;
    END LOOP;

    -- The row is written even if no job waits, as one may begin to before this commits.
    WITH wakeup AS (
        INSERT INTO djbus_wakeup AS w (topics) VALUES (jsonb_path_query_array(p_events, '$[*].topic'))
        RETURNING w.id, w.topics
    )
    SELECT w.id INTO slot FROM wakeup w WHERE EXISTS (
        SELECT FROM djbus_eventwait e
        WHERE e.topic = ANY (ARRAY(SELECT jsonb_array_elements_text(w.topics)))
    );
    IF FOUND THEN
        entry := 0;
        published := NULL;
        made := NULL;
        RETURN NEXT;
    END IF;
END
$$;
