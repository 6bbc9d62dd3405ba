-- For `run_followups`: fold the oldest changes into their batches, cancel the members of cancelled ones,
-- and fire the callbacks of those that have finished. Its caller has pinned the plans.
--
-- A change has a higher id than any that led to it, so a batch with none left and no pending
-- member is really done. Inner batches go first, as their callbacks join the batch around them.
CREATE FUNCTION djbus_update_batches() RETURNS SETOF djbus_followup_result LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    clock float8 := date_part('epoch', moment);
    change record;
    b djbus_batch;
    members bigint[];
    kind text;
    made djbus_followup_result;
    sequels djbus_followup_result[];
    again float8;
    has_met_lock boolean := false;
BEGIN
    FOR change IN
        WITH taken AS (
            DELETE FROM djbus_batchchange c
            WHERE c.ctid = ANY (ARRAY(SELECT ctid FROM djbus_batchchange ORDER BY id LIMIT 500))
            RETURNING c.*
        )
        SELECT t.batch, sum(t.total) AS total, sum(t.succeeded) AS succeeded, sum(t.dead) AS dead,
            sum(t.dropped) AS dropped, min(t.cancelled_by) AS cancelled_by,
            sum(count(*)) OVER () = 500 AS is_full
        FROM taken t GROUP BY t.batch ORDER BY t.batch DESC
    LOOP
        again := least(again, CASE WHEN change.is_full THEN 0 END);
        SELECT * INTO b FROM djbus_batch WHERE id = change.batch;
        CONTINUE WHEN NOT FOUND;
        IF change.succeeded + change.dead + change.dropped > 0
            AND coalesce((b.marks -> -1 -> 0)::float8, 0) < clock - 15 THEN
            b.marks := jsonb_path_query_array(b.marks, '$[last]')
                || jsonb_build_array(jsonb_build_array(clock, b.succeeded + b.dead + b.dropped));
        END IF;
        b.total := b.total + change.total;
        b.succeeded := b.succeeded + change.succeeded;
        b.dead := b.dead + change.dead;
        b.dropped := b.dropped + change.dropped;
        b.cancelled_by := coalesce(b.cancelled_by, change.cancelled_by);

        IF change.cancelled_by IS NOT NULL OR (b.cancelled_by IS NOT NULL AND change.total > 0) THEN
            b.cancelled_at := coalesce(b.cancelled_at, moment);
            members := ARRAY(
                SELECT j.id FROM djbus_job j
                WHERE j.batch = b.id AND concat(j.cancelled_by IS NULL) = 't'
                ORDER BY j.id LIMIT 1000 FOR UPDATE SKIP LOCKED
            );
            UPDATE djbus_job j SET cancelled_by = b.cancelled_by
            WHERE j.id = ANY (members) AND concat(j.process) <> '';
            RETURN QUERY
            SELECT * FROM djbus_cancel_waiting(members, nullif(b.cancelled_by, ''), 'batch');
            INSERT INTO djbus_batchchange (batch, total, succeeded, dead, dropped, cancelled_by)
            SELECT inside.id, 0, 0, 0, 0, b.cancelled_by FROM djbus_batch inside
            WHERE inside.parent = b.id AND inside.cancelled_by IS NULL AND (
                concat(inside.finished_at) = ''
                OR EXISTS (SELECT FROM djbus_batchchange c WHERE c.batch = inside.id OFFSET 0)
            )
            UNION ALL
            SELECT b.id, 0, 0, 0, 0, b.cancelled_by WHERE EXISTS (
                SELECT FROM djbus_job j WHERE j.batch = b.id AND concat(j.cancelled_by IS NULL) = 't'
            );
            IF FOUND THEN
                again := least(again, CASE WHEN members = '{}' THEN 0.02 ELSE 0 END);
            END IF;
        END IF;

        IF b.total > b.succeeded + b.dead + b.dropped THEN
            b.finished_at := NULL;
        ELSIF EXISTS (SELECT FROM djbus_batchchange c WHERE c.batch = b.id) THEN
            -- The batches around it must not finish before its callbacks have joined them.
            PERFORM djbus_count_members(b.parent, 0);
            again := least(again, 0.004);
        ELSIF b.is_sealed THEN
            sequels := '{}';
            DECLARE
                fired jsonb := b.fired;
            BEGIN
                FOREACH kind IN ARRAY ARRAY[
                    CASE WHEN b.succeeded = b.total THEN 'on_success' ELSE 'on_failure' END,
                    'on_finish'
                ] LOOP
                    CONTINUE WHEN fired ? kind OR NOT b.callbacks ? kind;
                    IF has_met_lock AND djbus_has_unique_key(b.callbacks -> kind) THEN
                        RAISE lock_not_available;
                    END IF;
                    made := djbus_enqueue_callback(
                        b.callbacks -> kind, jsonb_build_object('batch', b.id, 'callback', kind),
                        (SELECT id FROM djbus_batch WHERE id = b.parent AND cancelled_by IS NULL)
                    );
                    fired := fired || jsonb_build_object(kind, made.id);
                    sequels := sequels || made;
                END LOOP;
                b.fired := fired;
                IF b.finished_at IS NULL OR change.total + change.succeeded > 0 THEN
                    b.finished_at := moment;
                    sequels := sequels || ('finished', b.id, NULL, NULL, NULL)::djbus_followup_result;
                END IF;
            EXCEPTION WHEN lock_not_available THEN
                has_met_lock := true;
                PERFORM djbus_count_members(b.id, 0);
                sequels := '{}';
                again := least(again, 0.1);
            END;
            RETURN QUERY SELECT * FROM unnest(sequels);
        END IF;

        UPDATE djbus_batch SET
            total = b.total, succeeded = b.succeeded, dead = b.dead, dropped = b.dropped,
            cancelled_by = b.cancelled_by, cancelled_at = b.cancelled_at, marks = b.marks,
            finished_at = b.finished_at, fired = b.fired
        WHERE id = b.id;
    END LOOP;
    IF again IS NOT NULL THEN
        RETURN NEXT ('again', NULL, NULL, NULL, again)::djbus_followup_result;
    END IF;
END
$$;
