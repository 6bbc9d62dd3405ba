-- Keep a batch from finishing until `release_batch`, by giving it a member that never runs. If that
-- call does not come within `p_seconds`, the member expires, and so the batch fails.
CREATE FUNCTION djbus_hold_batch(p_batch bigint, p_seconds float8) RETURNS bigint
LANGUAGE plpgsql {pinned} AS $$
BEGIN
    RETURN (djbus_enqueue(
        'django.db.transaction.on_commit', 'default', 0, 1, NULL, NULL, NULL, 2 * p_seconds,
        '[[],{}]', NULL, jsonb_build_object('batch', p_batch, 'expires_in', p_seconds)::text
    )).job_id;
END
$$;
