-- Move a table's sequence past every id that was issued, if it is behind. Says whether it was.
-- Jobs and events are named from outside their tables, so their ids are also looked for in `IdMark`.
-- They resume a million further on, since the newest may have left neither a row nor a mark.
-- It runs as its owner, because the right to use a sequence is not the right to set it.
CREATE FUNCTION djbus_restore_sequence(p_table text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER {pinned} SET search_path = {schema}, pg_temp AS $$
DECLARE
    counter regclass := quote_ident(p_table || '_id_seq');
    issued bigint := coalesce(pg_sequence_last_value(counter), 0);
    highest bigint;
BEGIN
    IF p_table = 'djbus_job' THEN
        highest := greatest(
            (SELECT max(j.id) FROM djbus_job j WHERE j.id > issued),
            (SELECT max(f.id) FROM djbus_finishedjob f WHERE f.id > issued),
            (SELECT max(d.id) FROM djbus_deadjob d WHERE d.id > issued),
            (SELECT max(b.id) FROM djbus_batch b WHERE b.id > issued)
        );
    ELSIF starts_with(p_table, 'djbus_') THEN
        EXECUTE format('SELECT max(t.id) FROM %I t WHERE t.id > $1', p_table)
        INTO highest USING issued;
    END IF;
    highest := greatest(highest, (SELECT m.issued FROM djbus_idmark m WHERE m.name = p_table));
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
        SELECT greatest(highest, max(j.position & ((1::bigint << 52) - 1))) INTO highest
        FROM djbus_job j WHERE j.state = 'ready';
    END IF;
    IF p_table IN ('djbus_job', 'djbus_publishedevent') THEN
        highest := highest + 1000000;
    END IF;
    PERFORM setval(counter, highest);
    IF p_table = 'djbus_job' THEN
        -- Whatever left this sequence behind has done the same to the others.
        PERFORM djbus_restore_sequence(t.name) FROM djbus_numbered_tables() t (name);
    END IF;
    RETURN true;
END
$$;
