-- Enqueue a callback or an `on_failure`, telling it what it is about. It may wait for the
-- transaction of a unique twin, which its caller's lock timeout cuts short.
CREATE FUNCTION djbus_call_back_v1(p_draft jsonb, p_about jsonb, p_batch bigint)
RETURNS djbus_sequel_v1 LANGUAGE plpgsql AS $$
DECLARE
    job record := djbus_enqueue_draft_v1(p_draft || jsonb_build_object(
        'overrides', (
            coalesce(p_draft ->> 'overrides', '{}')::jsonb || jsonb_build_object('about', p_about)
        )::text,
        'extras', (
            coalesce(p_draft ->> 'extras', '{}')::jsonb || jsonb_build_object('batch', p_batch)
        )::text
    ), NULL, true);
BEGIN
    RETURN (
        CASE WHEN job.twin IS NULL THEN 'enqueued' ELSE 'passed' END, job.job_id,
        coalesce(job.twin, p_draft ->> 'queue'), job.place, job.due_in
    )::djbus_sequel_v1;
END
$$;
