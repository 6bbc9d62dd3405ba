-- What has become of a job that another waits for: 'live', 'dead', 'succeeded' or 'dropped'.
-- Retention spares every row that is waited for, so a job with none had a success and kept none.
-- It has no SET clause, so that it is inlined, and reads all three tables in one snapshot.
CREATE FUNCTION djbus_dependency_state(p_id bigint) RETURNS TABLE (fate text) LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        (
            SELECT CASE f.outcome WHEN 'succeeded' THEN f.outcome ELSE 'dropped' END
            FROM {schema}.djbus_finishedjob f WHERE f.id = p_id
        ),
        (SELECT 'live' FROM {schema}.djbus_job j WHERE j.id = p_id),
        (SELECT 'dead' FROM {schema}.djbus_deadjob d WHERE d.id = p_id),
        'succeeded'
    ) OFFSET 0
$$;
