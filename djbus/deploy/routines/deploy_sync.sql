-- After `reconcile`: add a row for each deploy entry in force, and delete those of retired entries.
-- The run of a version is kept for good, as it is what stops that version from running again.
CREATE FUNCTION djbus_deploy_sync() RETURNS void
LANGUAGE plpgsql SET search_path = {schema} SET jit = off AS $$
BEGIN
    INSERT INTO djbus_deploytask (key, disabled_by, failures, error)
    SELECT d.key, '', 0, '' FROM djbus_declaration d
    WHERE d.kind = 'deploy' AND d.in_force
        AND NOT EXISTS (SELECT FROM djbus_deploytask t WHERE t.key = d.key)
    ON CONFLICT (key) DO NOTHING;

    DELETE FROM djbus_deploytask retired WHERE retired.key IN (
        SELECT t.key FROM djbus_deploytask t WHERE NOT EXISTS (
            SELECT FROM djbus_declaration d WHERE d.kind = 'deploy' AND d.key = t.key AND d.in_force
        ) FOR UPDATE SKIP LOCKED
    );
END
$$;
