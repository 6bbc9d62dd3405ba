-- By task, the sizes of the limits that running code declares: see `limit_size`.
CREATE FUNCTION djbus_declared_sizes() RETURNS jsonb LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(d.key, d.definition) FROM djbus_declaration d
        WHERE d.kind = 'limits' AND d.in_force AND d.omitted_since IS NULL
    );
END
$$;
