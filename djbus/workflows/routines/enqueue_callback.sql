-- Enqueue a batch's callback or a job's `on_failure`, with the fact `about` that says what ended.
-- It may wait for a transaction that holds its unique key, which the caller's lock timeout cuts
-- short.
CREATE FUNCTION djbus_enqueue_callback(p_row jsonb, p_about jsonb, p_batch bigint)
RETURNS djbus_followup_result LANGUAGE plpgsql AS $$
DECLARE
    about jsonb := jsonb_build_object('about', p_about);
    extras jsonb := coalesce(p_row ->> 'extras', '{}');
    -- `store/facts.py` says why `about` goes into `overrides` too.
    job record := djbus_enqueue_row(p_row || jsonb_build_object(
        'overrides', (coalesce(p_row ->> 'overrides', '{}')::jsonb || about)::text,
        'extras', (extras || jsonb_build_object(
            'batch', p_batch, 'facts', coalesce(extras -> 'facts', '{}') || about
        ))::text
    ), NULL, true);
BEGIN
    RETURN (
        CASE WHEN job.holder_queue IS NULL THEN 'enqueued' ELSE 'passed' END, job.job_id,
        coalesce(job.holder_queue, p_row ->> 'queue'), job.place, job.due_in
    )::djbus_followup_result;
END
$$;
