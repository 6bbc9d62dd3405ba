-- Restore any sequence that is behind, and then copy those of jobs and events to `IdMark`. A move
-- takes that table along even if it leaves the sequences. Gives the tables whose sequence was behind.
-- It runs as its owner, so that a role needs no right to the other sequences.
CREATE FUNCTION djbus_keep_sequences() RETURNS SETOF text
LANGUAGE plpgsql SECURITY DEFINER {pinned} SET search_path = {schema}, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT t.name FROM djbus_numbered_tables() t (name) WHERE djbus_restore_sequence(t.name);

    IF pg_try_advisory_xact_lock(hashtext('djbus id marks'), 0) THEN
        INSERT INTO djbus_idmark AS mark (name, issued)
        SELECT t.name, s.issued
        FROM unnest('{djbus_job, djbus_publishedevent}'::text[]) t (name),
            pg_sequence_last_value((t.name || '_id_seq')::regclass) s (issued)
        WHERE s.issued > coalesce((SELECT m.issued FROM djbus_idmark m WHERE m.name = t.name), 0)
        ON CONFLICT (name) DO UPDATE SET issued = greatest(mark.issued, excluded.issued);
    END IF;
END
$$;
