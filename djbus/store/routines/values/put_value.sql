-- Store a value, whose retention starts in `p_held` seconds. A part has no `p_held`.
CREATE FUNCTION djbus_put_value(p_key text, p_value bytea, p_job bigint, p_held float8)
RETURNS void LANGUAGE plpgsql {pinned} AS $$
BEGIN
    INSERT INTO djbus_storedvalue (key, value, job_id, stored_at, kept_from) VALUES (
        p_key, p_value, p_job, clock_timestamp(), clock_timestamp() + make_interval(secs => p_held)
    )
    ON CONFLICT (key) DO UPDATE SET value = excluded.value, job_id = excluded.job_id,
        stored_at = excluded.stored_at, kept_from = excluded.kept_from;
END
$$;
