-- For `admit`: park the jobs at `p_addresses` on the concurrency, rate or line keys `p_names`.
--
-- Waiters go in order of position. The serial of these jobs' positions is a *stamp*: one turn
-- after its fair key's last waiter, or else after the first waiter of all. A turn is shorter for a
-- greater weight. So a newcomer waits for one round of the other fair keys, whatever their backlog.
-- Stamps are above every serial, so waiters that were woken come before them. Jobs with no fair key
-- count as one more key.
--
-- A job that has lost its place, as one that was handed back has, goes before the younger waiters
-- of its own fair key. Few may do so at once, since they add to that key's share.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_stamp_waiters(p_addresses tid[], p_names text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    serial_mask constant bigint := (1::bigint << 51) - 1;
    least_stamp constant bigint := 1::bigint << 50;
    most_returning constant integer := 50;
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
    FOR job IN
        SELECT p.*, p.lane | least_stamp AS low, p.lane | serial_mask AS high,
            row_number() OVER by_key = 1 AS is_first_on_key,
            p.fair_key IS DISTINCT FROM lag(p.fair_key) OVER by_key AS is_first_of_fair_key
        FROM (
            SELECT a.address, a.name, j.id, j.limits, j.task,
                coalesce(j.limits ->> 'fair', '') AS fair_key,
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
                -- The stamps that `stamp_earlier_waiters` has yet to give begin at the least.
                SELECT least_stamp FROM djbus_job j
                WHERE j.waits_on = job.name AND j.position BETWEEN job.lane AND job.low - 1
                    AND concat(j.state) = 'blocked'
                ORDER BY j.position LIMIT 1
            ), (
                SELECT (j.limits ->> 'stamp')::bigint FROM djbus_job j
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
            last_stamp := least(last_stamp + turn, serial_mask);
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
