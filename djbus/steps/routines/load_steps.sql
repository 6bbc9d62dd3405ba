-- A job's steps, for a replay. A long result is left out, so that a replay holds only one of those
-- at a time; `p_number` asks for one step with its whole result.
CREATE FUNCTION djbus_load_steps(p_job bigint, p_number integer) RETURNS TABLE (
    number integer, kind text, name text, occurrence integer, state text, result text,
    is_left_out boolean, detail text
) LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT s.number, s.kind, s.name, s.occurrence, s.state,
        CASE WHEN NOT size.is_long THEN s.result END, coalesce(size.is_long, false),
        CASE WHEN s.state = 'caught' OR s.kind = 'each' THEN s.detail::text END
    FROM djbus_step s, LATERAL (
        SELECT p_number IS NULL AND octet_length(s.result) > 1000 AS is_long
    ) size
    WHERE s.job_id = p_job AND s.number BETWEEN coalesce(p_number, 0) AND coalesce(p_number, 2147483647);
END
$$;
