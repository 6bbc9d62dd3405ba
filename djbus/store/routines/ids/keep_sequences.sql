-- Restore any sequence that is behind, and then copy those of jobs and events to `IdMark`. A move
-- takes that table along even if it leaves the sequences. Gives the tables whose sequence was behind.
-- It runs as its owner, so that a role needs no right to the other sequences.
-- So it finds nothing through the schema, in which other roles may be able to create things.
CREATE FUNCTION djbus_keep_sequences() RETURNS SETOF text
LANGUAGE plpgsql SECURITY DEFINER {pinned} SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT t.name FROM {schema}.djbus_numbered_tables() t (name)
    WHERE {schema}.djbus_restore_sequence(t.name);

    IF pg_try_advisory_xact_lock(hashtext('djbus id marks'), 0) THEN
        INSERT INTO {schema}.djbus_idmark AS mark (name, issued)
        SELECT t.name, s.issued
        FROM unnest('{djbus_job, djbus_publishedevent}'::text[]) t (name),
            pg_sequence_last_value(($name${schema}.$name$ || t.name || '_id_seq')::regclass)
                s (issued)
        WHERE s.issued > coalesce(
            (SELECT m.issued FROM {schema}.djbus_idmark m WHERE m.name = t.name), 0
        )
        ON CONFLICT (name) DO UPDATE SET issued = greatest(mark.issued, excluded.issued);
    END IF;
END
$$;
