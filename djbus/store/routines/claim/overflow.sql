-- For a standby worker: where, in each range of one lane, the jobs begin that have been ready for
-- less than `p_standby` seconds. It locks nothing.
--
-- `heads` has each range's first job, or its start if it has none. `ends` has the position after
-- its last job that is old enough, or its head if none is. `due_in` is the seconds until the next
-- job is old enough.
--
-- A lane is nearly in order of age, so a binary search finds the end, however many jobs there are.
-- The first jobs are read one by one, and more of them in the lane that keeps no such order.
CREATE FUNCTION djbus_overflow(
    p_queues text[], p_from bigint[], p_to bigint[], p_standby float8,
    OUT heads bigint[], OUT ends bigint[], OUT due_in float8
) LANGUAGE plpgsql STABLE {pinned} AS $$
DECLARE
    cutoff timestamptz := clock_timestamp() - make_interval(secs => p_standby);
    newest bigint := coalesce(pg_sequence_last_value('djbus_job_id_seq'), 0);
    soonest timestamptz;
    ready_at timestamptz;
    name text;
    place bigint;
    low bigint;
    middle bigint;
    high bigint;
BEGIN
    heads := '{}';
    ends := '{}';
    FOR name, low, high IN SELECT * FROM unnest(p_queues, p_from, p_to) LOOP
        SELECT coalesce(min(f.position), low), max(f.position) FILTER (WHERE f.run_at <= cutoff),
            least(soonest, min(f.run_at) FILTER (WHERE f.run_at > cutoff))
        INTO low, place, soonest FROM (
            SELECT j.position, j.run_at FROM djbus_job j
            WHERE j.state = 'ready' AND j.queue = name AND j.position >= low AND j.position < high
            ORDER BY j.position LIMIT CASE low >> 51 & 7 WHEN 2 THEN 2500 ELSE 50 END
        ) f;
        heads := heads || low;
        IF place IS NOT NULL THEN
            low := place + 1;
            high := least(high, (place >> 51 << 51) + newest + 1);
            WHILE low < high LOOP
                middle := low + (high - low) / 2;
                SELECT j.position, j.run_at INTO place, ready_at FROM djbus_job j
                WHERE j.state = 'ready' AND j.queue = name
                    AND j.position >= middle AND j.position < high
                ORDER BY j.position LIMIT 1;
                IF ready_at <= cutoff THEN
                    low := place + 1;
                ELSE
                    high := middle;
                    soonest := least(soonest, ready_at);
                END IF;
            END LOOP;
        END IF;
        ends := ends || low;
    END LOOP;
    due_in := date_part('epoch', soonest - cutoff);
END
$$;
