-- The messages of these streams with positions above `p_after` and up to `p_upto`: at most 1,000,
-- and about `p_bytes` of them. The last row has no stream, and gives the position that was read up
-- to.
-- If messages above `p_after` have been pruned, the only row gives the last pruned position,
-- negated.
CREATE FUNCTION djbus_stream_read(
    p_streams text[], p_after bigint, p_upto bigint, p_bytes bigint
) RETURNS TABLE (place bigint, name text, kind text, body text, cover text)
LANGUAGE plpgsql STABLE {pinned} AS $$
DECLARE
    pruned_to bigint := (SELECT s.floor FROM djbus_streamspan s WHERE s.id = 1);
    room integer := 1000;
BEGIN
    IF pruned_to > p_after THEN
        RETURN QUERY SELECT -pruned_to, NULL, NULL, NULL, NULL;
        RETURN;
    END IF;
    -- `+ 0` and `concat` hold each branch to the one index that gives its order.
    FOR place, name, kind, body, cover IN
        (
            SELECT m.position, m.stream, m.event, m.data, m.envelope FROM djbus_streammessage m
            WHERE cardinality(p_streams) = 1 AND m.stream = p_streams[1]
                AND m.position + 0 <= p_upto AND (m.stream, m.position) > (p_streams[1], p_after)
            ORDER BY m.stream, m.position LIMIT 1000
        ) UNION ALL (
            SELECT m.position, m.stream, m.event, m.data, m.envelope FROM djbus_streammessage m
            WHERE cardinality(p_streams) > 1 AND concat(m.stream) = ANY (p_streams)
                AND m.position > p_after AND m.position <= p_upto
            ORDER BY m.position LIMIT 1000
        )
    LOOP
        RETURN NEXT;
        room := room - 1;
        p_bytes := p_bytes - octet_length(body) - coalesce(octet_length(cover), 0);
        IF room = 0 OR p_bytes <= 0 THEN
            p_upto := place;
            EXIT;
        END IF;
    END LOOP;
    RETURN QUERY SELECT p_upto, NULL, NULL, NULL, NULL;
END
$$;
