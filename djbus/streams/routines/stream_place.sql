-- Give committed messages their positions, and delete a batch of those older than `p_keep` seconds.
-- Callers take turns on the row of `djbus_streamspan`, so positions become visible in their order.
--
-- Once any message of a stream is due, all of that stream's messages are placed, except those that
-- a newer one with the same key replaces. So coalescing never changes a stream's order.
-- `next_in` is the seconds until there is more to do. `p_notify` notifies even if nothing is
-- placed.
CREATE FUNCTION djbus_stream_place(
    p_keep float8, p_notify boolean, OUT newest bigint, OUT next_in float8
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    oldest timestamptz := moment - make_interval(secs => p_keep);
    pruned_to bigint;
    placed bigint;
    pruned bigint;
BEGIN
    SELECT coalesce(max(s.floor), 0), coalesce(max(s.head), 0) INTO pruned_to, newest
    FROM djbus_streamspan s WHERE s.id = 1;
    IF EXISTS (SELECT FROM djbus_streammessage WHERE position IS NULL AND due_at <= moment) OR (
        SELECT placed_at FROM djbus_streammessage WHERE position > pruned_to
        ORDER BY position LIMIT 1
    ) < oldest THEN
        -- A position that a server crash could undo would be given twice.
        IF current_setting('synchronous_commit') = 'off' THEN
            SET LOCAL synchronous_commit = on;
        END IF;
        INSERT INTO djbus_streamspan AS s (id, floor, head) VALUES (1, 0, 0)
        ON CONFLICT (id) DO UPDATE SET head = s.head
        RETURNING s.floor, s.head INTO pruned_to, newest;
        moment := clock_timestamp();

        WITH gone AS (
            DELETE FROM djbus_streammessage
            WHERE position > pruned_to AND position <= pruned_to + 2000 AND placed_at < oldest
            RETURNING position
        )
        SELECT coalesce(max(position), pruned_to), count(*) INTO pruned_to, pruned FROM gone;

        WITH waiting AS MATERIALIZED (
            SELECT m.id,
                m.key IS NULL OR m.id = max(m.id) OVER (PARTITION BY s.stream, m.key) AS stays
            FROM (
                SELECT DISTINCT stream FROM (
                    SELECT stream FROM djbus_streammessage
                    WHERE position IS NULL AND due_at <= moment ORDER BY due_at LIMIT 1000
                ) due
            ) s, LATERAL (
                SELECT m.id, m.key FROM djbus_streammessage m
                WHERE m.stream = s.stream AND m.position IS NULL OFFSET 0
            ) m
        ), replaced AS (
            DELETE FROM djbus_streammessage m
            WHERE m.id = ANY (ARRAY(SELECT w.id FROM waiting w WHERE NOT w.stays))
        ), staying AS MATERIALIZED (
            SELECT ARRAY(SELECT id FROM waiting WHERE stays ORDER BY id) AS ids
        )
        UPDATE djbus_streammessage m
        SET position = newest + width_bucket(m.id, (SELECT s.ids FROM staying s)),
            -- The clock is read once, after the snapshot, so every message had committed by then.
            placed_at = (SELECT clock_timestamp())
        WHERE m.id = ANY ((SELECT s.ids FROM staying s)::bigint[]);
        GET DIAGNOSTICS placed = ROW_COUNT;
        newest := newest + placed;
        UPDATE djbus_streamspan SET floor = pruned_to, head = newest WHERE id = 1;
    END IF;

    IF p_notify OR placed > 0 THEN
        PERFORM pg_notify('djbus_streams', '');
    END IF;
    next_in := CASE WHEN pruned = 2000 THEN 0 ELSE (
        SELECT greatest(date_part('epoch', due_at - clock_timestamp()), 0)
        FROM djbus_streammessage WHERE position IS NULL ORDER BY due_at LIMIT 1
    ) END;
END
$$;
