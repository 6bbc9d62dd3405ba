-- In one snapshot: the unpaused queues with a job that is ready or due, or whose rate limit has
-- room within 10 seconds, and a null if any of `p_processes` holds a job or `follow` has work.
-- `runbus --burst` is done when none of these is its concern.
CREATE FUNCTION djbus_outstanding_v1(p_processes text[]) RETURNS SETOF text
LANGUAGE plpgsql STABLE {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    paused text[] := djbus_paused_v1();
BEGIN
    RETURN QUERY
    SELECT s.name COLLATE "C" FROM djbus_survey_v1('{}', '{}', '{}', '{""}', '{NULL}') s
    WHERE s.name IS NOT NULL
    UNION
    SELECT j.queue FROM djbus_job j
    WHERE j.state IN ('scheduled', 'retrying') AND j.run_at <= moment AND j.queue <> ALL (paused)
    UNION
    SELECT head.queue FROM djbus_lock l, LATERAL (
        SELECT j.queue FROM djbus_job j WHERE j.waits_on = l.name ORDER BY j.position LIMIT 1
    ) head
    WHERE l.wake_at <= moment + interval '10 s' AND head.queue <> ALL (paused)
    UNION
    SELECT NULL WHERE EXISTS (
        SELECT FROM djbus_job j WHERE j.state = 'running' AND j.process = ANY (p_processes)
    ) OR EXISTS (SELECT FROM djbus_followup f WHERE f.id > 0)
        OR EXISTS (SELECT FROM djbus_batchchange c WHERE c.id > 0)
        OR EXISTS (SELECT FROM djbus_job j WHERE j.waits_on = 'after:');
END
$$;
