-- Write what the code of one host declares. A definition that was seen before keeps the time
-- of its introduction, so old code that starts again does not pass for new.
CREATE FUNCTION djbus_declare(
    p_name text, p_project text, p_revision text, p_lease float8, p_declared jsonb
) RETURNS void LANGUAGE plpgsql SET search_path = {schema} SET jit = off AS $$
DECLARE
    moment timestamptz;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('djbus declarations'), 0);
    moment := clock_timestamp();
    -- Time in which its project had no `runbus` does not count towards the hour that `reconcile` waits.
    UPDATE djbus_declaration d SET omitted_since = moment
    WHERE d.in_force AND d.omitted_since IS NOT NULL
        AND NOT djbus_project_is_live(d.project, d.definition);
    DELETE FROM djbus_manifest WHERE live_until <= moment;

    INSERT INTO djbus_declaration (digest, kind, key, definition, introduced_at, in_force)
    SELECT d.digest, d.kind, d.key, d.definition, moment, false
    FROM jsonb_to_recordset(p_declared) AS d (digest text, kind text, key text, definition jsonb)
    ON CONFLICT (digest) DO NOTHING;

    INSERT INTO djbus_manifest (name, project, revision, digests, live_until)
    VALUES (
        p_name, p_project, p_revision, jsonb_path_query_array(p_declared, '$[*].digest'),
        moment + make_interval(secs => p_lease)
    )
    ON CONFLICT (name) DO UPDATE SET digests = excluded.digests, live_until = excluded.live_until;
END
$$;
