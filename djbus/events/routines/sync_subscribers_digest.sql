-- After `reconcile`: store the digest of the subscribers in force, so that a publisher can tell
-- from one row whether the subscribers that it has cached are still right.
CREATE FUNCTION djbus_sync_subscribers_digest() RETURNS void
LANGUAGE plpgsql SET search_path = {schema} SET jit = off AS $$
DECLARE
    set_digest text := (
        SELECT coalesce(encode(sha256(
            string_agg(d.digest || (d.omitted_since IS NULL)::text, '' ORDER BY d.digest)::bytea
        ), 'hex'), '')
        FROM djbus_declaration d WHERE d.kind = 'subscriber' AND d.in_force
    );
BEGIN
    IF set_digest <> coalesce((SELECT r.digest FROM djbus_roster r WHERE r.id = 1), '') THEN
        INSERT INTO djbus_roster (id, digest) VALUES (1, set_digest)
        ON CONFLICT (id) DO UPDATE SET digest = set_digest;
    END IF;
END
$$;
