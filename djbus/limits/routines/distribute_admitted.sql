-- The second half of `admit`: give the caller as many of the admitted jobs as it has room for, and
-- wake the others. The jobs at `p_unblock` become ready too, but keep no place on any key.
-- A fair job that keeps no place, nor has an ordered key's turn, goes back to the fair lane. Any other
-- takes its turn by weight (see `woken_position`), and notes its stamp for `stamp_waiters`.
-- At one priority ready jobs come before waiters, so that a long chain cannot starve other queues.
-- `ready` has [queue, first position] for each lane in which a job was woken or left unclaimed.
-- Jobs with a rate key that are reserved must begin `start_within` seconds of the caller's message.
CREATE FUNCTION djbus_distribute_admitted(
    p_admitted djbus_admitted_job[], p_unblock tid[], p_limit integer, p_idle integer,
    p_margin boolean, OUT ids bigint[], OUT addresses tid[], OUT slots integer[],
    OUT wants_idle boolean, OUT ready json, OUT start_within float8
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    claimed integer;
    shortest_per float8;
BEGIN
    p_admitted := ARRAY(
        SELECT job FROM unnest(p_admitted) job
        ORDER BY job.is_claimable DESC, job.priority DESC, job.is_blocked, job.id
    );
    SELECT count(*),
        coalesce(bool_or(job.must_start_now OR (job.rate_key IS NOT NULL AND NOT p_margin)), false)
    INTO claimed, wants_idle
    FROM unnest(p_admitted[:p_limit]) job WHERE job.is_claimable;
    IF wants_idle THEN
        claimed := least(claimed, p_idle);
    END IF;

    SELECT array_agg(job.id), array_agg(job.address), array_agg(job.slot),
        min(job.per) FILTER (WHERE job.rate_key IS NOT NULL)
    INTO ids, addresses, slots, shortest_per
    FROM (SELECT * FROM unnest(p_admitted[:claimed]) ORDER BY id) job;
    IF shortest_per IS NOT NULL THEN
        -- A fifth of the margin is left for the way from a thread to the task's first line.
        start_within := 0.8 * djbus_start_margin(shortest_per)
            + date_part('epoch', clock_timestamp() - statement_timestamp());
        PERFORM djbus_record_starts(p_admitted[:claimed], p_margin);
    END IF;

    ready := '[]';
    IF claimed = cardinality(p_admitted) AND p_unblock = '{}' THEN
        RETURN;
    END IF;
    WITH rest AS (SELECT * FROM unnest(p_admitted[claimed + 1:])), woken AS (
        UPDATE djbus_job j SET
            state = 'ready', waits_on = waiter.kept_on,
            run_at = CASE WHEN j.state = 'blocked' THEN clock_timestamp() ELSE j.run_at END,
            position = CASE WHEN j.crashes > 0
                THEN djbus_queue_position(j.priority, 0, nextval('djbus_job_id_seq'))
                WHEN j.limits ? 'fair' AND waiter.kept_on IS NULL
                    AND djbus_key_kind(j.waits_on) <> 'order'
                THEN djbus_queue_position(j.priority, 3, j.id, j.limits)
                WHEN j.limits ? 'fair'
                THEN djbus_woken_position(
                    j.queue, j.priority, waiter.kept_on, j.limits,
                    (SELECT djbus_declared_sizes()) -> j.task
                )
                ELSE djbus_queue_position(j.priority, 1, j.id) END,
            limits = CASE WHEN j.limits ? 'fair' AND waiter.kept_on IS NOT NULL
                THEN j.limits || jsonb_build_object('stamp', CASE WHEN waiter.kept_on = j.waits_on
                    THEN j.position & 2251799813685247 END)
                ELSE j.limits END
        FROM (
            SELECT r.address, r.kept_on FROM rest r WHERE r.is_blocked
            UNION ALL SELECT unnest(p_unblock), NULL
        ) waiter WHERE j.ctid = waiter.address
        RETURNING j.queue, j.position
    )
    SELECT coalesce(json_agg(json_build_array(lane.queue, lane.first)), '[]') INTO ready FROM (
        SELECT p.queue, min(p.position) AS first FROM (
            SELECT * FROM woken UNION ALL SELECT r.queue, r.place FROM rest r WHERE NOT r.is_blocked
        ) p GROUP BY p.queue, p.position >> 51
    ) lane;
END
$$;
