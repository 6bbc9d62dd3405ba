-- Follow `reconcile`: give each recurring entry the definition in force, and remove retired ones.
-- An entry that someone has locked is left for the next time, so that it holds up no host's start.
-- Gives the keys that it wrote.
CREATE FUNCTION djbus_recurring_sync() RETURNS SETOF text LANGUAGE plpgsql {pinned} AS $$
DECLARE
    one record;
BEGIN
    FOR one IN
        SELECT d.key, d.digest, d.definition FROM djbus_declaration d
        WHERE d.kind = 'recurring' AND d.in_force AND d.digest IS DISTINCT FROM (
            SELECT t.digest FROM djbus_recurringtask t WHERE t.key = d.key
        )
    LOOP
        PERFORM FROM djbus_recurringtask t WHERE t.key = one.key FOR UPDATE SKIP LOCKED;
        IF FOUND OR NOT EXISTS (SELECT FROM djbus_recurringtask t WHERE t.key = one.key) THEN
            PERFORM djbus_recurring_put(one.key, one.digest, one.definition);
            RETURN NEXT one.key;
        END IF;
    END LOOP;

    FOR one IN
        SELECT t.key FROM djbus_recurringtask t
        WHERE t.digest IS NOT NULL AND t.key <> ALL (ARRAY(
            SELECT d.key FROM djbus_declaration d WHERE d.kind = 'recurring' AND d.in_force
        ))
        FOR UPDATE SKIP LOCKED
    LOOP
        PERFORM djbus_recurring_remove(one.key, true);
    END LOOP;
END
$$;
