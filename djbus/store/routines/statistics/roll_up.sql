-- Add up to `p_limit` tallies to the rollups of their minute and hour and to the running totals,
-- and delete them. One host does it at a time, so the upserts cannot deadlock. Gives how many it
-- took.
CREATE FUNCTION djbus_roll_up(p_limit integer) RETURNS bigint LANGUAGE plpgsql {pinned} AS $$
DECLARE
    tallies bigint;
    of_revisions djbus_tally[];
    minutes timestamptz[];
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('djbus statistics'), 0) THEN
        RETURN 0;
    END IF;
    WITH taken AS (
        DELETE FROM djbus_tally t
        WHERE t.id = ANY (ARRAY(SELECT o.id FROM djbus_tally o ORDER BY o.id LIMIT p_limit))
        RETURNING t.at, t.queue, t.task, t.outcome, t.jobs, t.run_bucket, t.wait_bucket,
            t.run_seconds, t.longest_run, (t.*)::djbus_tally AS whole
    ), spans AS (
        SELECT t.*, s.span, date_bin(s.span * interval '1 s', t.at, 'epoch') AS start
        FROM taken t, unnest(ARRAY[60, 3600]) s (span)
    ), rollups AS (
        INSERT INTO djbus_rollup AS r (
            span, start, queue, task, succeeded, failed, dead, dropped, timed_runs, run_seconds,
            longest_run
        )
        SELECT span, start, queue, task,
            sum(jobs * (outcome = 'succeeded')::integer), sum(jobs * (outcome = 'failed')::integer),
            sum(jobs * (outcome = 'dead')::integer),
            sum(jobs * (outcome NOT IN ('succeeded', 'failed', 'dead'))::integer),
            sum(jobs * (run_bucket IS NOT NULL)::integer), coalesce(sum(run_seconds), 0),
            coalesce(max(longest_run), 0)
        FROM spans GROUP BY span, start, queue, task
        ON CONFLICT (span, start, queue, task) DO UPDATE SET
            succeeded = r.succeeded + excluded.succeeded, failed = r.failed + excluded.failed,
            dead = r.dead + excluded.dead, dropped = r.dropped + excluded.dropped,
            timed_runs = r.timed_runs + excluded.timed_runs,
            run_seconds = r.run_seconds + excluded.run_seconds,
            longest_run = greatest(r.longest_run, excluded.longest_run)
    ), histograms AS (
        INSERT INTO djbus_series AS s (span, start, kind, bucket, value)
        SELECT t.span, t.start, h.kind, h.bucket, sum(t.jobs) FROM spans t,
            LATERAL (VALUES ('run', t.run_bucket), ('wait', t.wait_bucket)) h (kind, bucket)
        WHERE h.bucket IS NOT NULL GROUP BY t.span, t.start, h.kind, h.bucket
        ON CONFLICT (span, start, kind, bucket) DO UPDATE SET value = s.value + excluded.value
    ), totals AS (
        INSERT INTO djbus_total AS o (queue, kind, doubling, jobs, microseconds)
        SELECT * FROM djbus_pending_totals(p_limit)
        ON CONFLICT (queue, kind, doubling) DO UPDATE SET
            jobs = o.jobs + excluded.jobs, microseconds = o.microseconds + excluded.microseconds
    ), gauges AS (
        INSERT INTO djbus_gauge AS g (name, read_at, ready, ended, rate, trend)
        SELECT coalesce(queue, ''), min(at), 0, sum(jobs), 0, 0 FROM taken
        WHERE outcome IN ('succeeded', 'failed', 'dead') GROUP BY ROLLUP (queue) HAVING count(*) > 0
        ON CONFLICT (name) DO UPDATE SET ended = g.ended + excluded.ended
    )
    SELECT count(*), array_agg(whole) FILTER (WHERE (whole).revision <> ''),
        array_agg(DISTINCT date_bin('1 min', at, 'epoch'))
    INTO tallies, of_revisions, minutes FROM taken;
    IF of_revisions IS NOT NULL THEN
        PERFORM djbus_roll_up_revisions(of_revisions);
    END IF;
    -- An hour keeps the count of its busiest minute, which outlives the minute's own rows.
    INSERT INTO djbus_series AS s (span, start, kind, bucket, value)
    SELECT 3600, date_bin('1 h', m.start, 'epoch'), 'peak', 0, max(ended.attempts)
    FROM unnest(minutes) m (start), LATERAL (
        SELECT sum(r.succeeded + r.failed + r.dead) AS attempts FROM djbus_rollup r
        WHERE r.span = 60 AND r.start = m.start
    ) ended GROUP BY 2
    ON CONFLICT (span, start, kind, bucket) DO UPDATE SET value = greatest(s.value, excluded.value);
    RETURN tallies;
END
$$;
