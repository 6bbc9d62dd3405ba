-- A step of the sweep over dependants: read those that sort after `p_after`, and write a follow-up
-- for each dependency that has ended without one. That happens if the transaction that ended it
-- could not see the dependant, as under REPEATABLE READ. Gives the next `p_after`, or '' at the
-- end.
CREATE FUNCTION djbus_recheck_dependants(p_after text) RETURNS text LANGUAGE plpgsql {pinned} AS $$
DECLARE
    next_after text;
BEGIN
    WITH waiting AS MATERIALIZED (
        SELECT j.id, j.position, j.waits_on, j.dependencies = 0 AS is_successor
        FROM djbus_job j
        WHERE j.waits_on > greatest(p_after, 'after:' COLLATE "C") AND j.waits_on < 'after;'
        ORDER BY j.waits_on, j.position LIMIT 200
    ), inserted AS (
        INSERT INTO djbus_followup (job_id, cancel_above)
        SELECT DISTINCT d.needs, CASE WHEN f.state = 'dropped' THEN 0 END
        FROM waiting w, LATERAL (
            SELECT d.rank, d.needs FROM djbus_dependency d
            WHERE d.job_id = w.id AND d.rank >= w.position
            ORDER BY d.rank LIMIT (SELECT 2000 / count(*) FROM waiting)
        ) d, djbus_dependency_state(d.needs) f
        WHERE (
                f.state = 'dropped' OR (f.state = 'succeeded' AND d.rank = w.position)
                OR (f.state <> 'live' AND w.is_successor)
            )
            AND NOT EXISTS (SELECT FROM djbus_followup queued WHERE queued.id > 0 OFFSET 1000)
    )
    SELECT CASE WHEN count(*) = 200 THEN max(w.waits_on) ELSE '' END
    INTO next_after FROM waiting w;
    RETURN next_after;
END
$$;
