-- The backstop: read the next dependants that follow `p_after`, and leave word for any dependency
-- whose end they missed. Gives where the next step goes on, or '' at the end.
-- An end is missed if its transaction could not see the dependant, as under REPEATABLE READ.
CREATE FUNCTION djbus_recheck_dependants(p_after text) RETURNS text LANGUAGE plpgsql {pinned} AS $$
DECLARE
    onward text;
BEGIN
    WITH waiting AS MATERIALIZED (
        SELECT j.id, j.position, j.waits_on FROM djbus_job j
        WHERE j.waits_on > greatest(p_after, 'after:' COLLATE "C") AND j.waits_on < 'after;'
        ORDER BY j.waits_on, j.position LIMIT 200
    ), noted AS (
        INSERT INTO djbus_followup (job_id, cancel_above)
        SELECT DISTINCT d.needs, CASE WHEN f.fate = 'dropped' THEN 0 END
        FROM waiting w, LATERAL (
            SELECT * FROM djbus_dependency WHERE job_id = w.id AND rank >= w.position
            ORDER BY rank LIMIT (SELECT 2000 / count(*) FROM waiting)
        ) d, djbus_dependency_state(d.needs) f
        WHERE (f.fate = 'dropped' OR (f.fate = 'succeeded' AND d.rank = w.position))
            AND NOT EXISTS (SELECT FROM djbus_followup WHERE id > 0 OFFSET 1000)
    )
    SELECT CASE WHEN count(*) = 200 THEN max(w.waits_on) ELSE '' END INTO onward FROM waiting w;
    RETURN onward;
END
$$;
