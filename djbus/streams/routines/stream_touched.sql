-- The streams that have messages above this position.
CREATE FUNCTION djbus_stream_touched(p_after bigint) RETURNS SETOF text
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT concat(m.stream) COLLATE "default" FROM djbus_streammessage m
    WHERE m.position > p_after;
END
$$;
