-- When the oldest job that may yet receive an event was enqueued, or null if there is none. That is
-- a live or dead job which has steps, or whose task was seen to call `receive`. But a call can be
-- out of sight, or come with a later deploy. So where any job has used `receive`, every job counts.
--
-- It reads the oldest 10,000 of each table. If none of those is such a job, any later one may be.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_events_wanted_since() RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
DECLARE
    has_steps boolean := EXISTS (SELECT FROM djbus_step s WHERE s.job_id > 0);
    is_in_use boolean := EXISTS (SELECT FROM djbus_eventwait w WHERE w.job_id > 0)
        OR EXISTS (SELECT FROM djbus_step s WHERE s.event > 0);
BEGIN
    RETURN least((
        SELECT o.enqueued_at FROM (
            SELECT j.id, j.enqueued_at, j.facts, row_number() OVER (ORDER BY j.id) AS age
            FROM djbus_job j ORDER BY j.id LIMIT 10000
        ) o WHERE is_in_use OR o.facts ? 'receives' OR (has_steps AND (
            o.age = 10000 OR EXISTS (SELECT FROM djbus_step s WHERE s.job_id = o.id OFFSET 0)
        )) LIMIT 1
    ), (
        SELECT o.enqueued_at FROM (
            SELECT d.id, d.enqueued_at, d.facts, row_number() OVER (ORDER BY d.id) AS age
            FROM djbus_deadjob d ORDER BY d.id LIMIT 10000
        ) o WHERE is_in_use OR o.facts ? 'receives' OR (has_steps AND (
            o.age = 10000 OR EXISTS (SELECT FROM djbus_step s WHERE s.job_id = o.id OFFSET 0)
        )) LIMIT 1
    ));
END
$$;
