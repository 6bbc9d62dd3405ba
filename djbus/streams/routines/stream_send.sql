-- Store a message in the sender's transaction. It writes no shared row.
CREATE FUNCTION djbus_stream_send(
    p_stream text, p_event text, p_data text, p_is_json boolean, p_key text, p_window float8,
    p_envelope text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql SET search_path = {schema} AS $$
BEGIN
    -- A role may insert with no right to the table's sequence.
    IF NOT has_sequence_privilege('djbus_streammessage_id_seq', 'USAGE, SELECT')
        OR djbus_is_young('djbus_streammessage_id_seq')
    THEN
        PERFORM djbus_restore_sequence('djbus_streammessage');
    END IF;
    INSERT INTO djbus_streammessage (stream, event, data, is_json, key, envelope, due_at) VALUES (
        p_stream, p_event, p_data, p_is_json, p_key, p_envelope,
        clock_timestamp() + make_interval(secs => p_window)
    );
END
$$;
