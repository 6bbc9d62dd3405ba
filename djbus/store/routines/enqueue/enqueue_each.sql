-- Insert many jobs of which some have unique keys, with ids rising in the order given. They go in
-- by key, so that two such calls cannot deadlock. `entry` counts the drafts from 1.
CREATE FUNCTION djbus_enqueue_each(p_drafts jsonb) RETURNS TABLE (
    entry bigint, job_id bigint, enqueued timestamptz, place bigint, due_in float8, twin text
) LANGUAGE plpgsql SET search_path = {schema} SET jit = off AS $$
DECLARE
    one record;
BEGIN
    FOR one IN
        WITH numbered AS MATERIALIZED (
            SELECT d.draft, d.n, nextval('djbus_job_id_seq') AS id
            FROM jsonb_array_elements(p_drafts) WITH ORDINALITY d (draft, n)
        )
        SELECT * FROM numbered
        ORDER BY (draft ->> 'extras')::jsonb #>> '{limits,unique}' COLLATE "C", n
    LOOP
        RETURN QUERY SELECT one.n, e.* FROM djbus_enqueue_row(one.draft, one.id, true) e;
    END LOOP;
END
$$;
