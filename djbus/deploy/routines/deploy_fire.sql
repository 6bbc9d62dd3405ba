-- Enqueue the job of a deploy entry and record its run, together. Gives no row if the entry is no
-- longer owed, or if the gate has closed since the caller saw it open for `p_rollover`.
-- With `p_by` it is an operator's run, which needs no open gate and leaves an owed run owed.
-- `p_error` says why the caller could not build `p_row`. That error, or one that happens here, is
-- recorded on the entry and given back.
CREATE FUNCTION djbus_deploy_fire(
    p_key text, p_version text, p_revision text, p_rollover integer, p_by text, p_row jsonb,
    p_error text
) RETURNS TABLE (job bigint, place bigint, due_in float8, failure text)
LANGUAGE plpgsql SET search_path = {schema} SET jit = off SET lock_timeout = 0 AS $$
DECLARE
    this_occasion text := coalesce('version ' || p_version, 'rollover ' || p_rollover);
    entry record;
BEGIN
    IF p_by IS NULL THEN
        IF djbus_deploy_gate(p_revision) IS DISTINCT FROM p_rollover THEN
            RETURN;
        END IF;
        SELECT t.disabled_at, t.retry_at INTO entry FROM djbus_deploytask t
        WHERE t.key = p_key FOR UPDATE;
        IF NOT FOUND OR entry.disabled_at IS NOT NULL OR entry.retry_at > clock_timestamp()
            OR EXISTS (
                SELECT FROM djbus_deploytaskrun r
                WHERE r.key = p_key AND r.occasion = this_occasion AND r.by IS NULL
            )
        THEN
            RETURN;
        END IF;
    END IF;

    failure := p_error;
    IF failure IS NULL THEN
        BEGIN
            -- An open transaction may hold the job's unique key. Because of the SET clause above,
            -- this timeout ends with the routine.
            SET LOCAL lock_timeout = '500ms';
            SELECT e.job_id, e.place, e.due_in INTO job, place, due_in
            FROM djbus_enqueue_row(p_row) e;
            INSERT INTO djbus_deploytaskrun (key, at, by, job_id, occasion, revision)
            VALUES (p_key, clock_timestamp(), p_by, job, this_occasion, p_revision);
        EXCEPTION WHEN OTHERS THEN
            job := NULL;
            failure := SQLERRM;
        END;
    END IF;

    UPDATE djbus_deploytask t SET
        failures = CASE WHEN failure IS NULL THEN 0 ELSE t.failures + 1 END,
        error = coalesce(failure, ''),
        retry_at = CASE WHEN failure IS NOT NULL
            THEN clock_timestamp() + djbus_entry_retry_delay(t.failures + 1) END
    WHERE t.key = p_key AND p_by IS NULL;
    RETURN NEXT;
END
$$;
