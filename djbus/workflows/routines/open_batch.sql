-- Make a batch, inside `p_parent` if that is given. Gives its id, and how many batches deep it is.
CREATE FUNCTION djbus_open_batch(
    p_name text, p_parent bigint, p_callbacks jsonb, OUT batch_id bigint, OUT depth integer
) LANGUAGE plpgsql {pinned} AS $$
BEGIN
    IF djbus_is_young('djbus_job_id_seq') THEN
        PERFORM djbus_restore_sequence('djbus_job');
    END IF;
    batch_id := nextval('djbus_job_id_seq');
    INSERT INTO djbus_batch AS opened (
        id, name, created_at, parent, lineage, is_sealed, total, succeeded, dead, dropped,
        callbacks, fired, marks
    ) VALUES (
        batch_id, p_name, clock_timestamp(), p_parent,
        jsonb_build_array(batch_id)
            || coalesce((SELECT b.lineage FROM djbus_batch b WHERE b.id = p_parent), '[]'),
        false, 0, 0, 0, 0, p_callbacks, '{}', '[]'
    ) RETURNING jsonb_array_length(opened.lineage) INTO depth;
END
$$;
