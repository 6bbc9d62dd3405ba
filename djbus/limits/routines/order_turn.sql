-- The job that has the turn on an ordered key: the one that runs, or else the one with the lowest
-- id. That may be a dead job, if its task has `on_dead="hold"`.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_order_turn(p_name text) RETURNS TABLE (holder bigint)
LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        (SELECT j.id FROM {schema}.djbus_job j WHERE j.order_key = $1 AND j.process IS NOT NULL),
        least(
            (
                SELECT j.id FROM {schema}.djbus_job j WHERE j.order_key = $1 AND j.process IS NULL
                ORDER BY j.id LIMIT 1
            ),
            (SELECT d.id FROM {schema}.djbus_deadjob d WHERE d.order_key = $1 ORDER BY d.id LIMIT 1)
        )
    )
$$;
