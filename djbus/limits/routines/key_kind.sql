-- The kind of a key, such as 'rate' for 'rate:api'. `limits/names.py` describes the kinds.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_key_kind(name text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT split_part(name, ':', 1)
$$;
