-- What has become of a job that another waits for: 'live', 'dead', 'succeeded' or 'dropped'.
-- Retention spares every row that is waited for, so a job with no row succeeded and kept no result.
-- It has no SET clause, so that the planner inlines it, and reads all three tables in one snapshot.
-- It says `$1`, because in an SQL function a column of the same name would hide the parameter.
CREATE FUNCTION djbus_dependency_state(p_id bigint) RETURNS TABLE (state text)
LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        (
            SELECT CASE f.outcome WHEN 'succeeded' THEN f.outcome ELSE 'dropped' END
            FROM {schema}.djbus_finishedjob f WHERE f.id = $1
        ),
        (SELECT 'live' FROM {schema}.djbus_job j WHERE j.id = $1),
        (SELECT 'dead' FROM {schema}.djbus_deadjob d WHERE d.id = $1),
        'succeeded'
    ) OFFSET 0
$$;
