-- For `run_followups`: apply the oldest changes to their batches, cancel the members of cancelled
-- batches, and enqueue the callbacks of finished ones. Its caller has pinned the plans.
--
-- A change has a higher id than any change that led to it. So a batch with no change left and no
-- pending member has really finished. Inner batches go first, as their callbacks join the outer
-- batch.
CREATE FUNCTION djbus_update_batches() RETURNS SETOF djbus_followup_result LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    clock float8 := date_part('epoch', moment);
    change record;
    batch record;
    members bigint[];
    kind text;
    callback djbus_followup_result;
    results djbus_followup_result[];
    again_in float8;
    has_met_lock boolean := false;
BEGIN
    FOR change IN
        WITH taken AS (
            DELETE FROM djbus_batchchange c
            WHERE c.ctid = ANY (ARRAY(
                SELECT o.ctid FROM djbus_batchchange o ORDER BY o.id LIMIT 500
            ))
            RETURNING c.batch, c.total, c.succeeded, c.dead, c.dropped, c.cancelled_by
        )
        SELECT t.batch, sum(t.total) AS total, sum(t.succeeded) AS succeeded, sum(t.dead) AS dead,
            sum(t.dropped) AS dropped, min(t.cancelled_by) AS cancelled_by,
            sum(count(*)) OVER () = 500 AS is_full
        FROM taken t GROUP BY t.batch ORDER BY t.batch DESC
    LOOP
        again_in := least(again_in, CASE WHEN change.is_full THEN 0 END);
        SELECT id, parent, is_sealed, total, succeeded, dead, dropped, cancelled_by, cancelled_at,
            marks, finished_at, callbacks, fired
        INTO batch FROM djbus_batch WHERE id = change.batch;
        CONTINUE WHEN NOT FOUND;
        IF change.succeeded + change.dead + change.dropped > 0
            AND coalesce((batch.marks -> -1 -> 0)::float8, 0) < clock - 15 THEN
            batch.marks := jsonb_path_query_array(batch.marks, '$[last]') || jsonb_build_array(
                jsonb_build_array(clock, batch.succeeded + batch.dead + batch.dropped)
            );
        END IF;
        batch.total := batch.total + change.total;
        batch.succeeded := batch.succeeded + change.succeeded;
        batch.dead := batch.dead + change.dead;
        batch.dropped := batch.dropped + change.dropped;
        batch.cancelled_by := coalesce(batch.cancelled_by, change.cancelled_by);

        IF change.cancelled_by IS NOT NULL
            OR (batch.cancelled_by IS NOT NULL AND change.total > 0)
        THEN
            batch.cancelled_at := coalesce(batch.cancelled_at, moment);
            -- Each `concat` keeps the planner from choosing another, larger index.
            members := ARRAY(
                SELECT j.id FROM djbus_job j
                WHERE j.batch = batch.id AND concat(j.cancelled_by IS NULL) = 't'
                ORDER BY j.id LIMIT 1000 FOR UPDATE SKIP LOCKED
            );
            UPDATE djbus_job j SET cancelled_by = batch.cancelled_by
            WHERE j.id = ANY (members) AND concat(j.process) <> '';
            RETURN QUERY
            SELECT * FROM djbus_cancel_waiting(members, nullif(batch.cancelled_by, ''), 'batch');
            INSERT INTO djbus_batchchange (batch, total, succeeded, dead, dropped, cancelled_by)
            SELECT child.id, 0, 0, 0, 0, batch.cancelled_by FROM djbus_batch child
            WHERE child.parent = batch.id AND child.cancelled_by IS NULL AND (
                concat(child.finished_at) = ''
                OR EXISTS (SELECT FROM djbus_batchchange c WHERE c.batch = child.id OFFSET 0)
            )
            UNION ALL
            SELECT batch.id, 0, 0, 0, 0, batch.cancelled_by WHERE EXISTS (
                SELECT FROM djbus_job j
                WHERE j.batch = batch.id AND concat(j.cancelled_by IS NULL) = 't'
            );
            IF FOUND THEN
                again_in := least(again_in, CASE WHEN members = '{}' THEN 0.02 ELSE 0 END);
            END IF;
        END IF;

        IF batch.total > batch.succeeded + batch.dead + batch.dropped THEN
            batch.finished_at := NULL;
        ELSIF EXISTS (SELECT FROM djbus_batchchange c WHERE c.batch = batch.id) THEN
            -- The batches around it must not finish before its callbacks have joined them.
            PERFORM djbus_count_members(batch.parent, 0);
            again_in := least(again_in, 0.004);
        ELSIF batch.is_sealed THEN
            results := '{}';
            DECLARE
                fired jsonb := batch.fired;
            BEGIN
                FOREACH kind IN ARRAY ARRAY[
                    CASE WHEN batch.succeeded = batch.total THEN 'on_success' ELSE 'on_failure' END,
                    'on_finish'
                ] LOOP
                    CONTINUE WHEN fired ? kind OR NOT batch.callbacks ? kind;
                    IF has_met_lock AND djbus_has_unique_key(batch.callbacks -> kind) THEN
                        RAISE lock_not_available;
                    END IF;
                    callback := djbus_enqueue_callback(
                        batch.callbacks -> kind,
                        jsonb_build_object('batch', batch.id, 'callback', kind), (
                            SELECT id FROM djbus_batch
                            WHERE id = batch.parent AND cancelled_by IS NULL
                        )
                    );
                    fired := fired || jsonb_build_object(kind, callback.id);
                    results := results || callback;
                END LOOP;
                batch.fired := fired;
                IF batch.finished_at IS NULL OR change.total + change.succeeded > 0 THEN
                    batch.finished_at := moment;
                    results := results
                        || ('finished', batch.id, NULL, NULL, NULL)::djbus_followup_result;
                END IF;
            EXCEPTION WHEN lock_not_available THEN
                has_met_lock := true;
                PERFORM djbus_count_members(batch.id, 0);
                results := '{}';
                again_in := least(again_in, 0.1);
            END;
            RETURN QUERY SELECT * FROM unnest(results);
        END IF;

        UPDATE djbus_batch SET
            total = batch.total, succeeded = batch.succeeded, dead = batch.dead,
            dropped = batch.dropped, cancelled_by = batch.cancelled_by,
            cancelled_at = batch.cancelled_at, marks = batch.marks, finished_at = batch.finished_at,
            fired = batch.fired
        WHERE id = batch.id;
    END LOOP;
    IF again_in IS NOT NULL THEN
        RETURN NEXT ('again', NULL, NULL, NULL, again_in)::djbus_followup_result;
    END IF;
END
$$;
