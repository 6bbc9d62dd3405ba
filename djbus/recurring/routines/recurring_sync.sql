-- After `reconcile`: give each recurring entry the definition in force, and remove retired entries.
-- An entry that is locked is left for the next call, so that it holds up no host's start.
-- Gives the keys that it wrote.
CREATE FUNCTION djbus_recurring_sync() RETURNS SETOF text LANGUAGE plpgsql {pinned} AS $$
DECLARE
    entry record;
BEGIN
    FOR entry IN
        SELECT d.key, d.digest, d.definition FROM djbus_declaration d
        WHERE d.kind = 'recurring' AND d.in_force AND d.digest IS DISTINCT FROM (
            SELECT t.digest FROM djbus_recurringtask t WHERE t.key = d.key
        )
    LOOP
        PERFORM FROM djbus_recurringtask t WHERE t.key = entry.key FOR UPDATE SKIP LOCKED;
        IF FOUND OR NOT EXISTS (SELECT FROM djbus_recurringtask t WHERE t.key = entry.key) THEN
            PERFORM djbus_recurring_put(entry.key, entry.digest, entry.definition);
            RETURN NEXT entry.key;
        END IF;
    END LOOP;

    FOR entry IN
        SELECT t.key FROM djbus_recurringtask t
        WHERE t.digest IS NOT NULL AND t.key <> ALL (ARRAY(
            SELECT d.key FROM djbus_declaration d WHERE d.kind = 'recurring' AND d.in_force
        ))
        FOR UPDATE SKIP LOCKED
    LOOP
        PERFORM djbus_recurring_remove(entry.key, true);
    END LOOP;
END
$$;
