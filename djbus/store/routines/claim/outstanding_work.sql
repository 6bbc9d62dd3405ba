-- What `runbus --burst` must still wait for, in one snapshot. `queues` are the unpaused ones with a
-- job that is ready or due, or whose rate limit has room within 10 seconds. `is_busy` says that one
-- of `p_processes` holds a job, or that `run_followups` has work.
CREATE FUNCTION djbus_outstanding_work(p_processes text[], OUT queues text[], OUT is_busy boolean)
LANGUAGE plpgsql STABLE {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    paused text[] := djbus_paused_queues();
BEGIN
    queues := ARRAY(
        SELECT unnest(s.queues) COLLATE "C" FROM djbus_survey('{}', '{}', '{}', '{""}', '{NULL}') s
        UNION
        SELECT j.queue FROM djbus_job j
        WHERE j.state IN ('scheduled', 'retrying') AND j.run_at <= moment AND j.queue <> ALL (paused)
        UNION
        SELECT head.queue FROM djbus_lock l, LATERAL (
            SELECT j.queue FROM djbus_job j WHERE j.waits_on = l.name ORDER BY j.position LIMIT 1
        ) head
        WHERE l.wake_at <= moment + interval '10 s' AND head.queue <> ALL (paused)
    );
    is_busy := EXISTS (
        SELECT FROM djbus_job j WHERE j.state = 'running' AND j.process = ANY (p_processes)
    ) OR EXISTS (SELECT FROM djbus_followup f WHERE f.id > 0)
        OR EXISTS (SELECT FROM djbus_wakeup w WHERE w.id > 0)
        OR EXISTS (SELECT FROM djbus_batchchange c WHERE c.id > 0)
        OR EXISTS (SELECT FROM djbus_job j WHERE j.waits_on = 'after:');
END
$$;
