-- The first ready job of each lane within the given stretches of the ready index, and of each
-- queue whose name lies strictly inside one of the gaps (a null `p_before` has no end).
-- Every probe is bounded on both sides, so it never wades into dead rows that the caller has
-- asked to skip. Paused queues are left out. The last row has no queue; it gives the
-- microseconds that all this took.
CREATE FUNCTION djbus_survey_v1(
    p_queues text[], p_from bigint[], p_to bigint[], p_after text[], p_before text[]
) RETURNS TABLE (name text, place bigint) LANGUAGE plpgsql STABLE {pinned} AS $$
DECLARE
    began timestamptz := clock_timestamp();
    paused text[] := djbus_paused_v1();
    low bigint;
    high bigint;
    before text;
BEGIN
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
            RETURN NEXT;
            p_queues := p_queues || name;
            p_from := p_from || (((place >> 52) + 1) << 52);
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
            RETURN NEXT;
            low := ((place >> 52) + 1) << 52;
        END LOOP;
    END LOOP;

    name := NULL;
    place := extract(epoch FROM clock_timestamp() - began) * 1000000;
    RETURN NEXT;
END
$$;
