-- The rows of `publish` as one JSON text, which a publisher can read without the cost of a cursor.
CREATE FUNCTION djbus_publish_as_text(p_digest text, p_events jsonb, p_outbox text) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT json_build_array(p.entry, p.slot, p.published, p.made)
        FROM {schema}.djbus_publish(p_digest, p_events, p_outbox) p
    ));
END
$$;
