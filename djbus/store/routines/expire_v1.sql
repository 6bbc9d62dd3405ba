-- End up to `p_limit` waiting jobs that have not started in time, or will not have by
-- `p_horizon` if that is given. Until then, claims pass over them.
CREATE FUNCTION djbus_expire_v1(
    p_limit integer, p_horizon timestamptz, OUT ids bigint[], OUT freed text[]
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    horizon timestamptz := coalesce(p_horizon, clock_timestamp());
BEGIN
    ids := ARRAY(
        SELECT due.id FROM (
            SELECT j.id FROM djbus_job j WHERE j.expires_at <= horizon AND j.process IS NULL
            ORDER BY j.expires_at LIMIT p_limit FOR UPDATE SKIP LOCKED
        ) due ORDER BY due.id
    );
    IF ids <> '{}' THEN
        SELECT e.* INTO ids, freed FROM djbus_end_v1('expired', ids, NULL, NULL, NULL, NULL) e;
    END IF;
END
$$;
