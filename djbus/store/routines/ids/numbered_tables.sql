-- The tables of djbus's whose ids come from a sequence.
CREATE FUNCTION djbus_numbered_tables() RETURNS SETOF text LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT left(c.relname, -length('_id_seq')) COLLATE "default" FROM pg_catalog.pg_class c
    WHERE c.relname LIKE 'djbus\_%\_id\_seq' AND c.relkind = 'S'
        AND c.relnamespace = $name${schema}$name$::regnamespace;
END
$$;
