-- For `admit`: park the jobs at `p_addresses` on the concurrency, rate or line keys `p_names`.
--
-- Waiters go in order of position. The serial of these jobs' positions is a *stamp*: one turn
-- after its fair key's last waiter, or else after the first waiter of all. A turn is shorter for a
-- greater weight. So a newcomer waits for one round of the other fair keys, whatever their backlog.
-- Stamps are above every serial, so waiters that were woken come before them. Jobs with no fair key
-- count as one more key, and those that waited before the first fair job came get their stamps now.
-- Only the newest 10,000 do, and only once, so a claim rewrites no whole backlog and order is kept.
--
-- A job that has lost its place, as one that was handed back has, goes before the younger waiters
-- of its own fair key. Few may do so at once, since they add to that key's share.
--
-- The waiters at `p_leaving` are not touched, as the caller has yet to move them by those addresses.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_stamp_waiters(p_addresses tid[], p_names text[], p_leaving tid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    serial_mask constant bigint := (1::bigint << 51) - 1;
    least_stamp constant bigint := 1::bigint << 50;
    most_returning constant integer := 50;
    most_earlier constant integer := 10000;
    declared jsonb := djbus_declared_sizes();
    job record;
    head bigint;
    last_id bigint;
    last_stamp float8;
    turn float8;
    returned integer;
    stamp bigint;
    addresses tid[] := '{}';
    names text[] := '{}';
    places bigint[] := '{}';
BEGIN
    SELECT p_addresses || array_agg(w.ctid), p_names || array_agg(k.name) INTO p_addresses, p_names
    FROM (
        SELECT DISTINCT a.name,
            (SELECT djbus_queue_position(j.priority, 1, 0) FROM djbus_job j WHERE j.ctid = a.address)
        FROM unnest(p_addresses, p_names) a (address, name)
    ) k (name, lane), LATERAL (
        SELECT j.ctid FROM djbus_job j
        WHERE j.waits_on = k.name AND j.position >= k.lane AND j.position < k.lane | least_stamp
            AND concat(j.state) = 'blocked' AND j.ctid <> ALL (p_addresses || p_leaving)
            AND (
                SELECT s.id FROM djbus_job s
                WHERE s.waits_on = k.name AND s.position & 1125899906842624 <> 0
                    AND coalesce(s.limits ->> 'fair', '') COLLATE "C" = ''
                    AND s.position + 0 BETWEEN k.lane AND k.lane | serial_mask
                ORDER BY s.position + 0 DESC LIMIT 1
            ) IS NULL
        ORDER BY j.position DESC LIMIT most_earlier FOR UPDATE SKIP LOCKED
    ) w;

    FOR job IN
        SELECT p.*, p.lane | least_stamp AS low, p.lane | serial_mask AS high,
            row_number() OVER by_key = 1 AS is_first_on_key,
            p.fair_key IS DISTINCT FROM lag(p.fair_key) OVER by_key AS is_first_of_fair_key
        FROM (
            SELECT a.address, a.name, j.id, j.limits, j.task,
                coalesce(j.limits ->> 'fair', '') AS fair_key,
                -- Items that waited already take one turn for each chunk of them.
                CASE WHEN j.state = 'blocked' AND j.waits_on = a.name
                    THEN (j.limits -> 'chunk_size')::integer END AS sharing_a_turn,
                djbus_queue_position(j.priority, 1, 0) AS lane,
                -- A retry has a new serial, and goes last as it does in the fair lane.
                j.waits_on IS NOT NULL OR j.position & serial_mask = j.id AS keeps_age
            FROM unnest(p_addresses, p_names) a (address, name),
            LATERAL (SELECT {j.job_columns} FROM djbus_job j WHERE j.ctid = a.address OFFSET 0) j
        ) p
        WINDOW by_key AS (PARTITION BY p.name, p.lane ORDER BY p.fair_key, p.id)
        ORDER BY p.name, p.lane, p.fair_key, p.id
    LOOP
        IF job.is_first_on_key THEN
            head := greatest(least_stamp, coalesce((
                SELECT CASE WHEN j.state = 'ready' THEN (j.limits ->> 'stamp')::bigint END
                FROM djbus_job j
                WHERE j.waits_on = job.name AND j.position BETWEEN job.lane AND job.low - 1
                ORDER BY j.position LIMIT 1
            ), (
                SELECT j.position & serial_mask FROM djbus_job j
                WHERE j.waits_on = job.name AND j.position BETWEEN job.low AND job.high
                ORDER BY j.position LIMIT 1
            )));
        END IF;
        IF job.is_first_of_fair_key THEN
            SELECT j.id, j.position & serial_mask INTO last_id, last_stamp FROM djbus_job j
            WHERE j.waits_on = job.name AND j.position & 1125899906842624 <> 0
                AND coalesce(j.limits ->> 'fair', '') COLLATE "C" = job.fair_key COLLATE "C"
                AND j.position + 0 BETWEEN job.low AND job.high
            ORDER BY j.position + 0 DESC LIMIT 1;
            last_stamp := greatest(last_stamp, head);
            turn := djbus_turn_length(job.limits, declared -> job.task);
            returned := 0;
        END IF;

        stamp := NULL;
        IF job.keeps_age AND job.id < last_id AND returned < most_returning THEN
            returned := returned + 1;
            SELECT greatest(w.stamp - least(w.id - job.id, ceil(turn)), least_stamp)
            INTO stamp FROM (
                SELECT j.id, j.position & serial_mask AS stamp FROM djbus_job j
                WHERE j.waits_on = job.name AND j.position & 1125899906842624 <> 0
                    AND coalesce(j.limits ->> 'fair', '') COLLATE "C" = job.fair_key COLLATE "C"
                    AND j.position + 0 BETWEEN job.low AND job.high
                ORDER BY j.position + 0 LIMIT most_returning
            ) w WHERE w.id > job.id LIMIT 1;
        END IF;
        IF stamp IS NULL THEN
            last_stamp := least(last_stamp + turn / coalesce(job.sharing_a_turn, 1), serial_mask);
            stamp := last_stamp;
        END IF;
        addresses := addresses || job.address;
        names := names || job.name;
        places := places || (job.lane | stamp);
    END LOOP;

    UPDATE djbus_job j SET state = 'blocked', waits_on = p.name, position = p.place
    FROM unnest(addresses, names, places) p (address, name, place) WHERE j.ctid = p.address;
END
$$;
