-- End up to `p_limit` waiting jobs that have not started in time, or will not have by
-- `p_horizon` if that is given. Until then, claims pass over them.
CREATE FUNCTION djbus_expire(
    p_limit integer, p_horizon timestamptz, OUT ids bigint[], OUT freed text[],
    OUT has_followups boolean
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    horizon timestamptz := coalesce(p_horizon, clock_timestamp());
BEGIN
    has_followups := false;
    ids := ARRAY(
        SELECT due.id FROM (
            SELECT j.id FROM djbus_job j WHERE j.expires_at <= horizon AND j.process IS NULL
            ORDER BY j.expires_at LIMIT p_limit FOR UPDATE SKIP LOCKED
        ) due ORDER BY due.id
    );
    IF ids <> '{}' THEN
        SELECT e.ids, e.freed, e.has_followups INTO ids, freed, has_followups
        FROM djbus_finish_jobs('expired', ids, NULL, NULL, NULL, NULL) e;
    END IF;
END
$$;
