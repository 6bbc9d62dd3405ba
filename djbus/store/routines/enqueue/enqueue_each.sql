-- Insert many jobs of which some have unique keys, with ids rising in the order given. They are
-- inserted by key, so that two such calls cannot deadlock. `entry` counts `p_rows` from 1.
CREATE FUNCTION djbus_enqueue_each(p_rows jsonb) RETURNS TABLE (
    entry bigint, job_id bigint, enqueued timestamptz, place bigint, due_in float8,
    holder_queue text
) LANGUAGE plpgsql SET search_path = {schema} SET jit = off AS $$
DECLARE
    job record;
BEGIN
    IF djbus_is_young('djbus_job_id_seq') THEN
        PERFORM djbus_restore_sequence('djbus_job');
    END IF;
    FOR job IN
        WITH numbered AS MATERIALIZED (
            SELECT d.job_row, d.number, nextval('djbus_job_id_seq') AS id
            FROM jsonb_array_elements(p_rows) WITH ORDINALITY d (job_row, number)
        )
        SELECT * FROM numbered
        ORDER BY (job_row ->> 'extras')::jsonb #>> '{limits,unique}' COLLATE "C", number
    LOOP
        RETURN QUERY SELECT job.number, e.* FROM djbus_enqueue_row(job.job_row, job.id, true) e;
    END LOOP;
END
$$;
