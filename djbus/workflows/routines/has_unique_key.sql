-- Whether enqueueing this draft may wait for another transaction: that is, it has a unique key.
CREATE FUNCTION djbus_has_unique_key(p_draft jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce((p_draft ->> 'extras')::jsonb ? 'on_conflict', false)
$$;
