-- Follow `reconcile`: give each recurring entry the definition in force, and remove retired ones.
CREATE FUNCTION djbus_recurring_sync_v1() RETURNS void
LANGUAGE plpgsql SET search_path = {schema} SET jit = off AS $$
BEGIN
    PERFORM djbus_recurring_put_v1(d.key, d.digest, d.definition) FROM djbus_declaration d
    WHERE d.kind = 'recurring' AND d.in_force AND NOT EXISTS (
        SELECT FROM djbus_recurringtask t WHERE t.key = d.key AND t.digest = d.digest
    );
    PERFORM djbus_recurring_remove_v1(t.key, true) FROM djbus_recurringtask t
    WHERE t.digest IS NOT NULL AND NOT EXISTS (
        SELECT FROM djbus_declaration d WHERE d.digest = t.digest AND d.in_force
    );
END
$$;
