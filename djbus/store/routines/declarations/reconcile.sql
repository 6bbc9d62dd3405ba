-- For each kind and key, put in force the most recently introduced definition that a live manifest
-- has. A definition that no live manifest has stays in force until another replaces it, or its own
-- project has run without it for an hour.
CREATE FUNCTION djbus_reconcile() RETURNS void
LANGUAGE plpgsql SET search_path = {schema} SET jit = off SET enable_nestloop = off AS $$
DECLARE
    moment timestamptz;
    winners text[];
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('djbus declarations'), 0);
    moment := clock_timestamp();
    IF NOT EXISTS (SELECT FROM djbus_manifest WHERE live_until > moment) THEN
        RETURN;
    END IF;

    UPDATE djbus_declaration d
    SET omitted_since = CASE WHEN d.omitted_since IS NULL THEN moment END
    WHERE (d.omitted_since IS NOT NULL) = (d.digest IN (
        SELECT jsonb_array_elements_text(m.digests) FROM djbus_manifest m
        WHERE m.live_until > moment
    ));

    UPDATE djbus_declaration d SET project = holders.projects[1]
    FROM (
        SELECT listed.digest, array_agg(m.project ORDER BY m.project) AS projects
        FROM djbus_manifest m, jsonb_array_elements_text(m.digests) listed (digest)
        WHERE m.live_until > moment AND m.project IS NOT NULL GROUP BY listed.digest
    ) holders
    WHERE d.digest = holders.digest AND (d.project IS NULL OR d.project <> ALL (holders.projects));

    -- The hour begins anew while a project is down. That also keeps a scheduler of release 0.1.0,
    -- which knows no projects, from seeing it pass.
    UPDATE djbus_declaration d SET omitted_since = moment
    WHERE d.in_force AND d.omitted_since < moment - interval '1 min'
        AND NOT djbus_project_is_live(d.project, d.definition);

    winners := ARRAY(
        SELECT DISTINCT ON (d.kind, d.key) d.digest FROM djbus_declaration d
        WHERE d.omitted_since IS NULL OR (d.in_force AND d.omitted_since > moment - interval '1 h')
        ORDER BY d.kind, d.key, d.omitted_since IS NOT NULL, d.introduced_at DESC, d.digest
    );
    UPDATE djbus_declaration SET in_force = false
    WHERE in_force AND digest NOT IN (SELECT unnest(winners));
    UPDATE djbus_declaration SET in_force = true
    WHERE NOT in_force AND digest IN (SELECT unnest(winners));
END
$$;
