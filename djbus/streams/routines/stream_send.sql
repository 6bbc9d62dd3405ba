-- Store a message in the sender's transaction. It writes no shared row.
CREATE FUNCTION djbus_stream_send(
    p_stream text, p_event text, p_data text, p_is_json boolean, p_key text, p_window float8
) RETURNS void LANGUAGE plpgsql SET search_path = {schema} AS $$
BEGIN
    INSERT INTO djbus_streammessage (stream, event, data, is_json, key, due_at) VALUES (
        p_stream, p_event, p_data, p_is_json, p_key,
        clock_timestamp() + make_interval(secs => p_window)
    );
END
$$;
