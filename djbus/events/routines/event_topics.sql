-- The topic of each of these events that is kept.
CREATE FUNCTION djbus_event_topics(p_event_ids text[]) RETURNS TABLE (event_id text, topic text)
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT e.event_id COLLATE "default", e.topic COLLATE "default"
    FROM djbus_publishedevent e WHERE e.event_id = ANY (p_event_ids);
END
$$;
