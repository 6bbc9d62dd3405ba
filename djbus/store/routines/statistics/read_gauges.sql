-- Count each queue's ready jobs, and from that and the attempts that ended, its rate and trend.
-- Any host may call it: it does nothing until the last reading is `p_every` seconds old, or
-- older where there are so many jobs that counting them takes a while.
CREATE FUNCTION djbus_read_gauges(p_every float8) RETURNS void LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    passed float8;
    weight float8;
    total bigint;
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('djbus statistics'), 0) THEN
        RETURN;
    END IF;
    SELECT date_part('epoch', moment - g.read_at), g.ready INTO passed, total
    FROM djbus_gauge g WHERE g.name = '';
    IF passed < greatest(p_every, total / 50000.0) THEN
        RETURN;
    END IF;
    passed := coalesce(passed, p_every);
    weight := 1 - exp(-least(passed, 600) / 20);

    WITH counted AS (
        SELECT j.queue AS name, count(*) AS ready FROM djbus_job j WHERE j.state = 'ready'
        GROUP BY j.queue
    ), readings AS (
        SELECT name, sum(ready) AS ready FROM (
            SELECT name, ready FROM counted
            UNION ALL SELECT '', coalesce(sum(ready), 0) FROM counted
            -- A queue that was quiet last time and still is needs no write.
            UNION ALL SELECT name, 0 FROM djbus_gauge
            WHERE ready > 0 OR ended > 0 OR rate > 0 OR trend <> 0
        ) counts GROUP BY name
    )
    INSERT INTO djbus_gauge AS g (name, read_at, ready, ended, rate, trend)
    SELECT name, moment, ready, 0, 0, 0 FROM readings
    ON CONFLICT (name) DO UPDATE SET
        read_at = moment, ready = excluded.ready, ended = 0,
        rate = CASE WHEN g.rate = 0 THEN g.ended / passed
            WHEN g.ended = 0 AND g.rate < 0.001 THEN 0
            ELSE g.rate + (g.ended / passed - g.rate) * weight END,
        trend = CASE WHEN excluded.ready = 0 OR g.ready = 0 THEN 0
            WHEN g.trend = 0 THEN (excluded.ready - g.ready) / passed
            WHEN excluded.ready = g.ready AND abs(g.trend) < 0.001 THEN 0
            ELSE g.trend + ((excluded.ready - g.ready) / passed - g.trend) * weight END;

    INSERT INTO djbus_series AS s (span, start, kind, bucket, value)
    SELECT spans.span, date_bin(spans.span * interval '1 s', moment, 'epoch'), 'depth', 0, g.ready
    FROM djbus_gauge g, unnest(ARRAY[60, 3600]) spans (span) WHERE g.name = ''
    ON CONFLICT (span, start, kind, bucket) DO UPDATE SET value = excluded.value
    WHERE excluded.value > s.value;
END
$$;
