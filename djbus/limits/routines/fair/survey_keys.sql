-- Find keys that have ready jobs in the fair lane of the position `p_floor`, and are not paused.
-- Each comes with the position of one of its jobs. Jobs from the position `p_end` on do not count.
--
-- - It reads the lane's newest jobs, down to `p_floor`. That finds a key as soon as it arrives.
--   `recent` counts those keys, which come first. `has_more` says that jobs were left unread.
-- - It goes on with a *lap* over all keys in order of name: up to `p_limit` keys after `p_after`,
--   each with its oldest job. `next_after` is where to go on, or null at the end.
--
-- Every serial below `watermark` was issued before the scan.
CREATE FUNCTION djbus_survey_keys(
    p_queue text, p_floor bigint, p_after text, p_limit integer, p_end bigint,
    OUT keys text[], OUT places bigint[], OUT recent integer, OUT has_more boolean,
    OUT next_after text, OUT watermark bigint, OUT lap_seconds float8
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    paused text[] := djbus_paused_keys();
    began timestamptz;
    lap record;
    strays tid[];
BEGIN
    watermark := coalesce(pg_sequence_last_value('djbus_job_id_seq'), 0) + 1;
    IF p_queue = ANY (djbus_paused_queues()) THEN
        SELECT 0, false, 0 INTO recent, has_more, lap_seconds;
        RETURN;
    END IF;
    SELECT array_agg(k.key) FILTER (WHERE k.key <> ALL (paused)),
        array_agg(k.place) FILTER (WHERE k.key <> ALL (paused)), coalesce(sum(k.jobs) = 100, false),
        array_agg(k.address) FILTER (WHERE k.key IS NULL)
    INTO keys, places, has_more, strays FROM (
        SELECT newest.key, min(newest.position) AS place, count(*) AS jobs,
            min(newest.ctid) AS address
        FROM (
            SELECT j.ctid, j.limits ->> 'fair' AS key, j.position FROM djbus_job j
            WHERE j.state = 'ready' AND j.queue = p_queue AND j.position >= p_floor
                AND j.position < p_end
            ORDER BY j.position DESC LIMIT 100
        ) newest GROUP BY newest.key
    ) k;

    IF strays IS NOT NULL THEN
        -- Release 0.1.0 can replace a job with one that has no key, and leave it in this lane.
        UPDATE djbus_job j SET position = j.position - (1::bigint << 51) WHERE j.ctid = ANY (ARRAY(
            SELECT o.ctid FROM djbus_job o WHERE o.ctid = ANY (strays) FOR UPDATE SKIP LOCKED
        ));
    END IF;

    recent := coalesce(cardinality(keys), 0);

    began := clock_timestamp();
    IF p_limit > 0 THEN
        WITH RECURSIVE walk (key, place) AS (
            SELECT n.* FROM djbus_next_fair_key(p_queue, p_floor >> 51, p_after) n
            UNION ALL
            SELECT n.* FROM walk w, djbus_next_fair_key(p_queue, p_floor >> 51, w.key) n
        )
        SELECT array_agg(w.key) FILTER (WHERE w.key <> ALL (paused) AND w.place < p_end) AS keys,
            array_agg(w.place) FILTER (WHERE w.key <> ALL (paused) AND w.place < p_end) AS places,
            CASE WHEN count(*) = p_limit THEN max(w.key COLLATE "C") END AS last
        INTO lap FROM (SELECT * FROM walk LIMIT p_limit) w;
        keys := keys || lap.keys;
        places := places || lap.places;
        next_after := lap.last;
    END IF;
    lap_seconds := date_part('epoch', clock_timestamp() - began);
END
$$;
