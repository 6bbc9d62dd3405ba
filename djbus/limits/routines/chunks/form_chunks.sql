-- For `claim`: make chunks of the items among the jobs at `p_scanned`. A scanned item brings along
-- the filling items of its group, and as many that follow it in its lane as complete its chunk.
-- Items that are too few go to `hold_for_filling`. It locks about `p_bytes` of further payload.
--
-- `addresses` has the scanned jobs that are no items, and one scanned item of each chunk, which is
-- its *leader*. `items` has the ids of all items, and `leaders` the id of each one's leader, or null
-- if there was no room for its chunk. `filling` counts the items that wait, the first for `due_in`.
--
-- Claims take turns at a group. So of two that each hold a part of a chunk, the second sees it all.
CREATE FUNCTION djbus_form_chunks(
    p_scanned tid[], p_bytes bigint, OUT addresses tid[], OUT items bigint[], OUT leaders bigint[],
    OUT filling integer, OUT due_in float8
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    -- Once a claim has this many items it begins no more chunks.
    most_items constant integer := 5000;
    moment timestamptz;
    -- Filling items that are long overdue are left to the scheduler, so that dead rows are not read.
    filling_from bigint;
    scanned record;
    pool tid[];
    -- The filling items that are first in `pool`, and those that this claim has put in any chunk.
    joined tid[];
    taken tid[] := '{}';
    pooled record;
    bytes bigint := 0;
    starting integer;
    deadline timestamptz;
    leader integer;
BEGIN
    -- Groups share 256 locks, since the server's table of locks is small.
    PERFORM pg_advisory_xact_lock(hashtext('djbus chunks'), k.number) FROM (
        SELECT DISTINCT hashtext(j.limits ->> 'chunk') & 255 AS number FROM djbus_job j
        WHERE j.ctid = ANY (p_scanned) AND (j.limits ? 'chunk') IS TRUE ORDER BY 1
    ) k;
    moment := clock_timestamp();
    filling_from := djbus_item_place('scheduled', NULL, moment - interval '5 s');
    addresses := '{}';
    items := '{}';
    leaders := '{}';
    filling := 0;

    FOR scanned IN
        SELECT djbus_item_group(j.limits, j.crashes) AS name, j.position >> 51 AS lane,
            array_agg(j.ctid ORDER BY j.position) AS addresses, array_agg(j.id) AS ids,
            max(j.position) AS last, min(least(
                (j.limits -> 'chunk_size')::integer, (j.limits -> 'chunk_most')::integer,
                -- A second crash finds few neighbours, and a third none.
                CASE WHEN j.crashes > 1 OR j.order_key IS NOT NULL THEN 1
                    WHEN j.crashes = 1 THEN floor(sqrt((j.limits -> 'chunk_size')::integer)) END
            ))::integer AS size
        FROM djbus_job j WHERE j.ctid = ANY (p_scanned) GROUP BY 1, 2 ORDER BY min(j.position)
    LOOP
        IF scanned.name IS NULL THEN
            addresses := addresses || scanned.addresses;
            CONTINUE;
        ELSIF bytes >= p_bytes OR cardinality(items) >= most_items THEN
            items := items || scanned.ids;
            leaders := leaders || array_fill(NULL::bigint, ARRAY[cardinality(scanned.ids)]);
            CONTINUE;
        END IF;

        IF scanned.lane % 8 = 2 THEN
            -- This lane has the items that wait on a limit too, which are older than filling ones.
            joined := '{}';
            pool := scanned.addresses || djbus_lock_items(
                scanned.lane, scanned.name, 0,
                scanned.size - 1 - (cardinality(scanned.addresses) - 1) % scanned.size,
                scanned.addresses, moment
            );
            pool := pool || djbus_lock_items(
                -1, scanned.name, filling_from,
                scanned.size - 1 - (cardinality(pool) - 1) % scanned.size, taken, moment
            );
        ELSE
            joined := djbus_lock_items(
                -1, scanned.name, filling_from, scanned.size - 1, taken, moment
            );
            pool := joined || scanned.addresses;
            pool := pool || djbus_lock_items(
                scanned.lane, scanned.name, scanned.last + 1,
                scanned.size - 1 - (cardinality(pool) - 1) % scanned.size, '{}', moment
            );
        END IF;

        SELECT array_agg(p.id) AS ids, count(*) FILTER (WHERE p.ahead < p_bytes)::integer AS fit,
            sum(p.size) AS bytes, array_agg(p.ctid) FILTER (WHERE p.is_filling) AS filling,
            array_agg(p.ctid) FILTER (WHERE p.is_waiter) AS waiters
        INTO pooled FROM (
            SELECT j.*, sum(j.size) OVER (ROWS UNBOUNDED PRECEDING) - j.size AS ahead
            FROM unnest(pool) a (address), LATERAL (
                SELECT j.id, j.ctid, j.state = 'scheduled' AS is_filling,
                    j.waits_on IS NOT NULL AS is_waiter,
                    CASE WHEN j.payload <> '' THEN octet_length(j.payload) ELSE (
                        SELECT octet_length(e.payload) + octet_length(e.headers)
                        FROM djbus_publishedevent e WHERE e.id = j.event
                    ) END AS size
                FROM djbus_job j WHERE j.ctid = a.address OFFSET 0
            ) j
        ) p;

        IF pooled.fit < cardinality(pool) THEN
            -- A chunk that has all the bytes of a claim is as full as it can be.
            starting := CASE WHEN pooled.fit < scanned.size THEN greatest(pooled.fit, 1)
                ELSE pooled.fit - pooled.fit % scanned.size END;
            IF starting <= cardinality(joined) THEN
                pool := pool[:starting - 1] || pool[cardinality(joined) + 1:];
                pooled.ids := pooled.ids[:starting - 1] || pooled.ids[cardinality(joined) + 1:];
                joined := joined[:starting - 1];
            END IF;
            items := items || pooled.ids[starting + 1:];
            leaders := leaders || array_fill(NULL::bigint, ARRAY[cardinality(pool) - starting]);
        ELSE
            starting := cardinality(pool) - cardinality(pool) % scanned.size;
            deadline := CASE WHEN starting < cardinality(pool) THEN djbus_hold_for_filling(
                pool[starting + 1:], starting + scanned.size - cardinality(pool), scanned.lane,
                scanned.name, filling_from, taken || pool, moment
            ) END;
            IF deadline IS NULL THEN
                starting := cardinality(pool);
            ELSE
                filling := filling + least(cardinality(pool) - starting, cardinality(scanned.ids));
                due_in := least(due_in, greatest(date_part('epoch', deadline - moment), 0));
            END IF;
        END IF;
        CONTINUE WHEN starting = 0;

        bytes := bytes + coalesce(pooled.bytes, 0);
        taken := taken || pooled.filling;
        items := items || pooled.ids[:starting];
        FOR head IN 1 .. starting BY scanned.size LOOP
            leader := greatest(head, cardinality(joined) + 1);
            addresses := addresses || pool[leader];
            pooled.waiters := array_remove(pooled.waiters, pool[leader]);
            leaders := leaders
                || array_fill(pooled.ids[leader], ARRAY[least(scanned.size, starting - head + 1)]);
        END LOOP;
        IF pooled.waiters <> '{}' THEN
            -- These leave their keys, or `admit` would give each of them a slot or a start.
            UPDATE djbus_job j
            SET state = 'ready', waits_on = NULL, position = djbus_queue_position(j.priority, 1, j.id)
            WHERE j.ctid = ANY (pooled.waiters);
        END IF;
    END LOOP;
END
$$;
