-- The newest position as it was `p_ago` seconds ago.
CREATE FUNCTION djbus_stream_position(p_ago float8) RETURNS bigint
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := statement_timestamp() - make_interval(secs => p_ago);
BEGIN
    RETURN coalesce(
        (
            SELECT m.position FROM djbus_streammessage m
            WHERE m.position IS NOT NULL AND m.placed_at <= moment ORDER BY m.position DESC LIMIT 1
        ),
        (SELECT s.floor FROM djbus_streamspan s WHERE s.id = 1), 0
    );
END
$$;
