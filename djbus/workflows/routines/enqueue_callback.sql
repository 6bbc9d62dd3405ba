-- Enqueue a callback or an `on_failure`, telling it what it is about. It may wait for the
-- transaction of a unique twin, which its caller's lock timeout cuts short.
CREATE FUNCTION djbus_enqueue_callback(p_draft jsonb, p_about jsonb, p_batch bigint)
RETURNS djbus_followup_result LANGUAGE plpgsql AS $$
DECLARE
    about jsonb := jsonb_build_object('about', p_about);
    extras jsonb := coalesce(p_draft ->> 'extras', '{}');
    -- `store/facts.py` says why `about` goes into `overrides` too.
    job record := djbus_enqueue_row(p_draft || jsonb_build_object(
        'overrides', (coalesce(p_draft ->> 'overrides', '{}')::jsonb || about)::text,
        'extras', (extras || jsonb_build_object(
            'batch', p_batch, 'facts', coalesce(extras -> 'facts', '{}') || about
        ))::text
    ), NULL, true);
BEGIN
    RETURN (
        CASE WHEN job.twin IS NULL THEN 'enqueued' ELSE 'passed' END, job.job_id,
        coalesce(job.twin, p_draft ->> 'queue'), job.place, job.due_in
    )::djbus_followup_result;
END
$$;
