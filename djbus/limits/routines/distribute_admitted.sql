-- The second half of `admit`: share the caller's room among the jobs that fit, and wake the rest,
-- with those at `p_free`, which keep no place on any key.
-- At one priority ready jobs come before waiters, so that a long chain cannot starve other queues.
-- `ready` has the first place in each lane where a job was woken or left.
CREATE FUNCTION djbus_distribute_admitted(
    p_fits djbus_admitted_job[], p_free tid[], p_limit integer, p_idle integer, p_margin boolean,
    OUT ids bigint[], OUT addresses tid[], OUT slots integer[], OUT wants_idle boolean,
    OUT ready json
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    seats integer := p_limit;
    has_rate boolean;
BEGIN
    p_fits := ARRAY(
        SELECT f FROM unnest(p_fits) f
        ORDER BY f.is_claimable DESC, f.priority DESC, f.is_blocked, f.id
    );
    SELECT count(*), coalesce(bool_or(f.is_eager), false) INTO seats, wants_idle
    FROM unnest(p_fits[:p_limit]) f WHERE f.is_claimable;
    IF wants_idle THEN
        seats := least(seats, p_idle);
    END IF;

    SELECT array_agg(f.id), array_agg(f.address), array_agg(f.slot), bool_or(f.rate IS NOT NULL)
    INTO ids, addresses, slots, has_rate
    FROM (SELECT * FROM unnest(p_fits[:seats]) ORDER BY id) f;
    IF has_rate THEN
        PERFORM djbus_record_starts(f.rate, count(*), min(f.per), max(f.per), p_margin)
        FROM unnest(p_fits[:seats]) f WHERE f.rate IS NOT NULL GROUP BY f.rate;
    END IF;

    ready := '[]';
    IF seats = cardinality(p_fits) AND p_free = '{}' THEN
        RETURN;
    END IF;
    WITH rest AS (SELECT * FROM unnest(p_fits[seats + 1:])), woken AS (
        UPDATE djbus_job j SET
            state = 'ready', waits_on = w.keeps,
            run_at = CASE WHEN j.state = 'blocked' THEN clock_timestamp() ELSE j.run_at END,
            position = CASE WHEN j.crashes > 0
                THEN djbus_queue_position(j.priority, 0, nextval('djbus_job_id_seq'))
                ELSE djbus_queue_position(j.priority, 1, j.id) END
        FROM (
            SELECT address, keeps FROM rest WHERE is_blocked UNION ALL SELECT unnest(p_free), NULL
        ) w WHERE j.ctid = w.address
        RETURNING j.queue, j.position
    )
    SELECT coalesce(json_agg(json_build_array(lane.queue, lane.first)), '[]') INTO ready FROM (
        SELECT p.queue, min(p.position) AS first FROM (
            SELECT * FROM woken UNION ALL SELECT queue, place FROM rest WHERE NOT is_blocked
        ) p GROUP BY p.queue, p.position >> 52
    ) lane;
END
$$;
