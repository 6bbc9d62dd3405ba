-- Whether this job row has a unique key, so that enqueueing it may wait for another transaction.
CREATE FUNCTION djbus_has_unique_key(p_row jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce((p_row ->> 'extras')::jsonb ? 'on_conflict', false)
$$;
