-- Store what came of a step that ran code for `p_microseconds`, or of one page of an `each`.
-- It gives what `lock_for_step` does, and writes nothing if the claim is fenced. A step that is
-- done stays so, and gives 'done'. So a caller that lost the reply may call again.
--
-- `p_idle_limit` is set inside the transaction of an atomic step: see `lock_for_atomic`.
CREATE FUNCTION djbus_record_step(
    p_job bigint, p_claim integer, p_number integer, p_kind text, p_name text, p_occurrence integer,
    p_state text, p_microseconds bigint, p_result text, p_error_class text, p_message text,
    p_detail jsonb, p_has_progressed boolean, p_idle_limit integer
) RETURNS text LANGUAGE plpgsql {pinned} AS $$
DECLARE
    status text := djbus_lock_for_step(p_job, p_claim, p_has_progressed, p_kind = 'each');
    moment timestamptz := clock_timestamp();
BEGIN
    IF status IS NULL THEN
        RETURN NULL;
    END IF;
    IF p_idle_limit > 0 THEN
        PERFORM set_config('idle_in_transaction_session_timeout', p_idle_limit::text, true);
    END IF;
    INSERT INTO djbus_step AS s (
        job_id, number, kind, name, occurrence, state, claim, started_at, finished_at, result,
        error_class, message, detail
    ) VALUES (
        p_job, p_number, p_kind, p_name, p_occurrence, p_state, p_claim,
        moment - p_microseconds * interval '1 us', CASE WHEN p_state <> 'open' THEN moment END,
        p_result, p_error_class, p_message, p_detail
    ) ON CONFLICT ON CONSTRAINT djbus_step_pkey DO UPDATE SET
        state = excluded.state, claim = excluded.claim, finished_at = excluded.finished_at,
        started_at = CASE WHEN s.kind = 'each' THEN s.started_at ELSE excluded.started_at END,
        result = excluded.result, error_class = excluded.error_class, message = excluded.message,
        detail = CASE WHEN p_state = 'failed' THEN coalesce(s.detail, '{}') || excluded.detail
            ELSE excluded.detail END
    -- A commit whose reply was lost is followed by the record of a failure, which must not undo it.
    WHERE s.state <> 'done';
    RETURN CASE WHEN FOUND THEN status ELSE 'done' END;
END
$$;
