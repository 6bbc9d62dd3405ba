-- The job that has the turn on an ordered key: the one that runs, or else the one with the lowest
-- id. That may be a dead job, if its task has `on_dead="hold"`.
CREATE FUNCTION djbus_order_holder(p_name text) RETURNS bigint
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN coalesce(
        (SELECT j.id FROM djbus_job j WHERE j.order_key = p_name AND j.process IS NOT NULL),
        least(
            (
                SELECT j.id FROM djbus_job j WHERE j.order_key = p_name AND j.process IS NULL
                ORDER BY j.id LIMIT 1
            ),
            (SELECT d.id FROM djbus_deadjob d WHERE d.order_key = p_name ORDER BY d.id LIMIT 1)
        )
    );
END
$$;
