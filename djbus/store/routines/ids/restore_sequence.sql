-- Move a table's sequence past every id that was issued, if it is behind. Says whether it was.
-- Jobs and events are named from outside their tables, so their ids are also looked for in `IdMark`.
-- They resume a million further on, since the newest may have left neither a row nor a mark.
-- It runs as its owner, because the right to use a sequence is not the right to set it.
-- So it finds nothing through the schema, in which other roles may be able to create things.
CREATE FUNCTION djbus_restore_sequence(p_table text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER {pinned} SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation text := $name${schema}.$name$ || p_table;
    -- This is null for a name that is not djbus's, or a table that a router kept out.
    counter regclass := (
        SELECT to_regclass(relation || '_id_seq') FROM {schema}.djbus_numbered_tables() t (name)
        WHERE t.name = p_table
    );
    issued bigint := coalesce(pg_sequence_last_value(counter), 0);
    highest bigint;
BEGIN
    IF counter IS NULL THEN
        RETURN false;
    END IF;
    IF p_table = 'djbus_job' THEN
        highest := greatest(
            (SELECT max(j.id) FROM {schema}.djbus_job j WHERE j.id > issued),
            (SELECT max(f.id) FROM {schema}.djbus_finishedjob f WHERE f.id > issued),
            (SELECT max(d.id) FROM {schema}.djbus_deadjob d WHERE d.id > issued),
            (SELECT max(b.id) FROM {schema}.djbus_batch b WHERE b.id > issued)
        );
    ELSE
        EXECUTE format('SELECT max(t.id) FROM %s t WHERE t.id > $1', relation)
        INTO highest USING issued;
    END IF;
    highest := greatest(
        highest, (SELECT m.issued FROM {schema}.djbus_idmark m WHERE m.name = p_table)
    );
    -- The sequence is read again, as others may have used it since.
    IF highest IS NULL OR highest <= coalesce(pg_sequence_last_value(counter), 0) THEN
        RETURN false;
    END IF;

    -- Of two callers, the second would otherwise set the sequence back.
    PERFORM pg_advisory_xact_lock(hashtext('djbus sequences'), 0);
    IF highest <= coalesce(pg_sequence_last_value(counter), 0) THEN
        RETURN false;
    END IF;
    IF p_table = 'djbus_job' THEN
        -- The serial in a position comes from this sequence too.
        SELECT greatest(highest, max(j.position & ((1::bigint << 51) - 1))) INTO highest
        FROM {schema}.djbus_job j WHERE j.state = 'ready';
    END IF;
    IF p_table IN ('djbus_job', 'djbus_publishedevent') THEN
        highest := highest + 1000000;
    END IF;
    PERFORM setval(counter, highest);
    IF p_table = 'djbus_job' THEN
        -- Whatever left this sequence behind has done the same to the others.
        PERFORM {schema}.djbus_restore_sequence(t.name)
        FROM {schema}.djbus_numbered_tables() t (name);
    END IF;
    RETURN true;
END
$$;
