-- The digest of the subscribers in force, and their definitions, from one snapshot.
-- A definition that no running `runbus` declares has the key `omitted`.
CREATE FUNCTION djbus_subscribers_in_force(OUT set_digest text, OUT registered json)
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    set_digest := coalesce((SELECT r.digest FROM djbus_roster r WHERE r.id = 1), '');
    registered := (
        SELECT json_object_agg(d.key, CASE
            WHEN d.omitted_since IS NULL THEN d.definition
            ELSE d.definition || '{"omitted": true}' END
        ) FROM djbus_declaration d
        WHERE d.kind = 'subscriber' AND d.in_force
    );
END
$$;
