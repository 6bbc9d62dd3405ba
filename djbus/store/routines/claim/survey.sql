-- The first ready job of each lane within the given ranges of the ready index, and of each queue
-- whose name lies strictly between an entry of `p_after` and that of `p_before` (null for no upper
-- bound).
-- Every probe is bounded on both sides, so it never scans the dead rows that the caller has asked
-- to skip. Paused queues are left out, and so are the jobs of paused fair keys.
-- `seconds` is how long all this took.
CREATE FUNCTION djbus_survey(
    p_queues text[], p_from bigint[], p_to bigint[], p_after text[], p_before text[],
    OUT queues text[], OUT places bigint[], OUT seconds float8
) LANGUAGE plpgsql STABLE {pinned} AS $$
DECLARE
    began timestamptz := clock_timestamp();
    paused text[] := djbus_paused_queues();
    paused_keys text[] := djbus_paused_keys();
    name text;
    place bigint;
    low bigint;
    high bigint;
    before text;
BEGIN
    queues := '{}';
    places := '{}';
    FOR name, before IN SELECT * FROM unnest(p_after, p_before) LOOP
        LOOP
            IF before IS NULL THEN
                SELECT j.queue, j.position INTO name, place FROM djbus_job j
                WHERE j.state = 'ready' AND j.queue > name
                ORDER BY j.queue, j.position LIMIT 1;
            ELSE
                SELECT j.queue, j.position INTO name, place FROM djbus_job j
                WHERE j.state = 'ready' AND j.queue > name AND j.queue < before
                ORDER BY j.queue, j.position LIMIT 1;
            END IF;
            EXIT WHEN NOT FOUND;
            CONTINUE WHEN name = ANY (paused);
            queues := queues || name;
            places := places || place;
            p_queues := p_queues || name;
            p_from := p_from || (((place >> 51) + 1) << 51);
            p_to := p_to || (1::bigint << 62);
        END LOOP;
    END LOOP;

    FOR name, low, high IN SELECT * FROM unnest(p_queues, p_from, p_to) LOOP
        CONTINUE WHEN name = ANY (paused);
        WHILE low < high LOOP
            SELECT j.position INTO place FROM djbus_job j
            WHERE j.state = 'ready' AND j.queue = name AND j.position >= low AND j.position < high
            ORDER BY j.position LIMIT 1;
            EXIT WHEN NOT FOUND;
            queues := queues || name;
            places := places || place;
            low := ((place >> 51) + 1) << 51;
        END LOOP;
    END LOOP;

    IF paused_keys <> '{}' THEN
        SELECT coalesce(array_agg(h.queue), '{}'), coalesce(array_agg(h.place), '{}')
        INTO queues, places FROM (
            SELECT u.queue, CASE WHEN u.place >> 51 & 7 = 7
                THEN djbus_unpaused_head(u.queue, u.place, paused_keys) ELSE u.place END AS place
            FROM unnest(queues, places) u (queue, place) OFFSET 0
        ) h WHERE h.place IS NOT NULL;
    END IF;

    seconds := date_part('epoch', clock_timestamp() - began);
END
$$;
