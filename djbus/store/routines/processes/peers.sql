-- The workers and schedulers that others may leave work to: those that are well, on a host that
-- has sent its last heartbeat in time and that takes turns itself, which its `duties` show.
-- A standby worker leaves young jobs, so it is left out. The newest process comes first.
CREATE FUNCTION djbus_peers()
RETURNS TABLE (name text, supervisor text, queues jsonb, duties text, hears boolean)
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT c.id COLLATE "default", s.id COLLATE "default",
        CASE WHEN c.role = 'worker' THEN c.queues END, s.setup ->> 'duties',
        s.setup ? 'listens' AND s.condition IS DISTINCT FROM 'deaf'
    FROM djbus_process c JOIN djbus_process s ON s.id = c.supervisor
    WHERE c.ready AND NOT c.draining AND coalesce(c.condition, '') = ''
        AND c.setup ? 'standby' IS NOT TRUE
        AND s.setup ? 'duties' AND NOT s.draining AND s.beat_at + s.lease / 2 > now()
    ORDER BY c.started_at DESC, c.id;
END
$$;
