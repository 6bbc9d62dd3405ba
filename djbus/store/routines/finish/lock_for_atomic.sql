-- Lock a job so that it can be ended inside its task's own transaction. If the process freezes
-- before it commits, the server ends the session after a lease, and the job can be rescued.
CREATE FUNCTION djbus_lock_for_atomic(p_id bigint, p_lease float8) RETURNS void
LANGUAGE plpgsql {pinned} AS $$
BEGIN
    PERFORM set_config(
        'idle_in_transaction_session_timeout', ceil(p_lease * 1000)::bigint::text, true
    );
    PERFORM FROM djbus_job j WHERE j.id = p_id FOR UPDATE;
END
$$;
