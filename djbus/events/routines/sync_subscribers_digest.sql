-- Follow `reconcile`: name the set of subscribers in force, so that a publisher can tell by one
-- look whether those that it knows are still these.
CREATE FUNCTION djbus_sync_subscribers_digest() RETURNS void
LANGUAGE plpgsql SET search_path = {schema} SET jit = off AS $$
DECLARE
    present text := (
        SELECT coalesce(encode(sha256(
            string_agg(d.digest || (d.omitted_since IS NULL)::text, '' ORDER BY d.digest)::bytea
        ), 'hex'), '')
        FROM djbus_declaration d WHERE d.kind = 'subscriber' AND d.in_force
    );
BEGIN
    IF present <> coalesce((SELECT r.digest FROM djbus_roster r WHERE r.id = 1), '') THEN
        INSERT INTO djbus_roster (id, digest) VALUES (1, present)
        ON CONFLICT (id) DO UPDATE SET digest = present;
    END IF;
END
$$;
